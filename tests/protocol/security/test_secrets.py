"""The arithmetic of IDTOKENS and PASSWORD, against values from HTCondor 25.14.1."""

import base64
import hashlib

from protocol.security.keyring import Keyring
from protocol.security.knobs import Knobs
from protocol.security.methods import challenge, password, token
from tests.protocol.peers import secret_file

SIGNATURE = "YBXwwwQ07t25XBZ02fEtk5ugzfiiqv8JumJjynwr-G0"
CLAIMS = {"iat": 1798194658, "iss": "test", "jti": "f19c2072857849f0cc5ddd559afafcbd", "sub": "a@test"}


def keyring(folder):
    file = str(secret_file(folder / "POOL", bytes.fromhex("bbd5df82aec1dbc2b5c8c7")))
    knobs = {
        "SEC_TOKEN_POOL_SIGNING_KEY_FILE": file,
        "SEC_PASSWORD_FILE": file,
        "SEC_TOKEN_DIRECTORY": str(folder / "t"),
    }
    return Keyring(Knobs((knobs | {"LOCAL_CONFIG_DIR_EXCLUDE_REGEXP": "~$"}).get))


def test_the_seed_is_the_protocols():
    assert hashlib.sha256(challenge.SEED).hexdigest().startswith("54029671f8b74888ae45fa5f5aa73755")


def test_a_token_is_signed_and_proved_as_stock_does(tmp_path):
    unsigned, _, signature = token.sign(CLAIMS, "POOL", keyring(tmp_path).signing_keys()["POOL"]).rpartition(".")
    key = token.challenge_key(unsigned, base64.urlsafe_b64decode(signature + "="))

    assert signature == SIGNATURE
    proof = challenge.server_proof(key, "a@test", "condor@password", b"\1" * 256, b"\2" * 256)
    assert proof.hex() == "1a1a437dc3b0f54fcbe744950a05d1b6900e9c19"
    assert challenge.client_proof(key, "a@test", b"\2" * 256).hex() == "d2ece8504917e82fe3b3a62138525cf2b0750f93"


def test_the_password_gives_stocks_key(tmp_path):
    assert password.challenge_key(keyring(tmp_path).password()).hex() == "669dd2a6d2b02301a28740d1546a8b7a74bf8d78"


def test_tokens_come_from_private_files_in_order(tmp_path):
    secret_file(tmp_path / "t/b", b"\xef\xbb\xbf# comment\r\n\r\n two \r\nthree")
    secret_file(tmp_path / "t/a", b"one\n")
    secret_file(tmp_path / "t/a~", b"leftover\n")
    secret_file(tmp_path / "t/c", b"exposed\n").chmod(0o644)

    assert list(keyring(tmp_path).stored_tokens()) == ["one", "two", "three"]
