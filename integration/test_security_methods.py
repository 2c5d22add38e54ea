"""Every authentication method, with us as the client of a real collector and as the server of real tools."""

import ipaddress
import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from integration.wire import TIMEOUT, client_of, ping, security_of, serving, tool
from negotiator.lab.layout import static
from protocol.address import Address
from protocol.commands import Command, Level
from protocol.errors import Refused
from protocol.security.methods.token import sign

ALL_METHODS = """
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS, FS, PASSWORD, SSL, CLAIMTOBE, ANONYMOUS
SEC_PASSWORD_FILE = $(SEC_PASSWORD_DIRECTORY)/POOL
ALLOW_WRITE = *
AUTH_SSL_SERVER_CERTFILE = $(LOCAL_DIR)/localhost.crt
AUTH_SSL_SERVER_KEYFILE = $(LOCAL_DIR)/localhost.key
AUTH_SSL_SERVER_CAFILE = $(LOCAL_DIR)/authority.crt
AUTH_SSL_CLIENT_CERTFILE = $(LOCAL_DIR)/carol.crt
AUTH_SSL_CLIENT_KEYFILE = $(LOCAL_DIR)/carol.key
AUTH_SSL_CLIENT_CAFILE = $(LOCAL_DIR)/authority.crt
AUTH_SSL_REQUIRE_CLIENT_CERTIFICATE = true
SEC_SYSTEM_KNOWN_HOSTS = $(LOCAL_DIR)/known_hosts
CERTIFICATE_MAPFILE = $(LOCAL_DIR)/users.map
"""
ONLY = "SEC_DEFAULT_AUTHENTICATION_METHODS"


def certify(pool, name, issuer=None):
    """Write a key and a certificate, signed by `issuer` or else by itself. The result can be an issuer."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name},O=Test Pool")
    issuer_name, issuer_key = issuer or (subject, key)
    now, day = datetime.now(UTC), timedelta(days=1)
    hosts = [x509.DNSName(name), *([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))] * (name == "localhost"))]
    certificate = (
        x509.CertificateBuilder(
            issuer_name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    pool.write(f"{name}.crt", certificate.public_bytes(pem).decode())
    pool.write(f"{name}.key", key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode())
    return subject, key


def holding(pool, name, role="CLIENT"):
    return {
        f"AUTH_SSL_{role}_{knob}FILE": pool.folder / f"{name}.{end}" for knob, end in [("CERT", "crt"), ("KEY", "key")]
    }


def issue_certificates(pool):
    authority = certify(pool, "authority")
    for name in ("localhost", "carol", "elsewhere"):
        certify(pool, name, authority)
    certify(pool, "stranger")
    pool.write("users.map", 'SSL "^/O=Test Pool/CN=(carol)$" \\1@certified\n')


@pytest.fixture(scope="module")
def pool(make_shared_pool, release):
    pool = make_shared_pool(release, negotiator=None, schedds=0, security="token")
    issue_certificates(pool)
    pool.reconfig(ALL_METHODS)
    by_ssl = ["env", f"_CONDOR_{ONLY}=SSL", "condor_ping", "-address", f"<{pool.collector}?alias=localhost>", "WRITE"]
    pool.wait_for(lambda: "carol@certified" in pool.run(*by_ssl, check=False).stdout, "the collector to offer SSL")
    return pool


async def collector_takes(pool, client):
    """Whether the collector admits us at WRITE level, and then answers on a resumed session."""
    replies = set()
    for command in (Command.DC_NOP_WRITE, Command.DC_QUERY_INSTANCE, Command.DC_QUERY_INSTANCE):
        with await client.connect(pool.collector, command, timeout=TIMEOUT) as stream:
            if command == Command.DC_QUERY_INSTANCE:
                replies.add((await stream.receive()).raw(16))
    return len(replies) == 1


@pytest.mark.parametrize("method", ["FS", "IDTOKENS", "PASSWORD", "SSL", "CLAIMTOBE", "ANONYMOUS"])
async def test_each_method_works_both_ways_and_names_the_user_as_stock_does(pool, method):
    security = security_of(pool, **{ONLY: method})
    stock_says = await ping(pool, Address.parse(pool.collector), "WRITE", **{ONLY: method})

    with serving(security) as server:
        assert await ping(pool, server.address, "WRITE", **{ONLY: method}) == stock_says
    assert stock_says
    assert await collector_takes(pool, client_of(pool, **{ONLY: method}))


async def test_without_a_stored_token_we_make_one_from_the_signing_key(pool):
    assert await collector_takes(pool, client_of(pool, SEC_TOKEN_DIRECTORY="/nonexistent", **{ONLY: "IDTOKENS"}))


async def test_a_method_that_fails_gives_way_to_the_next(pool):
    wrong = {"SEC_PASSWORD_FILE": pool.write("wrong", "not the password"), **holding(pool, "stranger")}
    knobs = {
        ONLY: "PASSWORD,SSL,CLAIMTOBE",
        "SEC_CLAIMTOBE_USER": "dave",
        "SEC_CLAIMTOBE_INCLUDE_DOMAIN": True,
        **wrong,
    }

    with serving(security_of(pool)) as server:
        assert await ping(pool, server.address, "WRITE", **knobs) == "dave@test"
    assert await collector_takes(pool, client_of(pool, **knobs))


async def test_certificates_that_should_not_pass_do_not(pool):
    ssl = {ONLY: "SSL"}
    with pytest.raises(Refused, match="certificate"):
        await collector_takes(pool, client_of(pool, AUTH_SSL_CLIENT_CAFILE=pool.folder / "stranger.crt", **ssl))
    with pytest.raises(Refused, match="mismatch"):
        misnamed = Address.parse(pool.collector).updated({"alias": "elsewhere"})
        await client_of(pool, **ssl).connect(misnamed, Command.DC_NOP_WRITE, timeout=TIMEOUT)
    with serving(security_of(pool)) as server:
        assert await ping(pool, server.address, "WRITE", **ssl, **holding(pool, "stranger")) is None
        assert await ping(pool, server.address, "WRITE", **ssl, **holding(pool, "elsewhere")) == "ssl@unmapped"
    with serving(security_of(pool, AUTH_SSL_REQUIRE_CLIENT_MAPPING=True)) as server:
        assert await ping(pool, server.address, "WRITE", **ssl, **holding(pool, "elsewhere")) is None


async def test_a_tokens_scope_limits_its_holder(pool):
    token = pool.run("condor_token_create", "-identity", "condor@test", "-authz", "WRITE").stdout
    knobs = {ONLY: "IDTOKENS", "SEC_TOKEN_DIRECTORY": stored(pool, "scoped", token)}

    with serving(security_of(pool)) as server:
        answers = [await ping(pool, server.address, level, **knobs) for level in ("READ", "WRITE", "ADMINISTRATOR")]

    assert answers == ["condor@test", "condor@test", None]


def stored(pool, name, token):
    pool.run("mkdir", name)
    return pool.write(f"{name}/token", token).parent


@pytest.mark.parametrize("fault", ["none", "expired", "old", "revoked", "forged"])
async def test_a_bad_token_is_refused(pool, fault):
    security = security_of(pool, SEC_TOKEN_REVOCATION_EXPR='jti == "lost"', SEC_TOKEN_MAX_AGE="60 * 60")
    now = int(time.time())
    claims = {"sub": "condor@test", "iss": "test", "iat": now, "jti": "kept"}
    claims |= {"expired": {"exp": now - 1}, "old": {"iat": now - 7200}, "revoked": {"jti": "lost"}}.get(fault, {})
    key = b"another key" if fault == "forged" else security.settings.keyring.signing_keys()["POOL"]
    knobs = {ONLY: "IDTOKENS", "SEC_TOKEN_DIRECTORY": stored(pool, fault, sign(claims, "POOL", key))}

    with serving(security) as server:
        assert await ping(pool, server.address, "READ", **knobs) == ("condor@test" if fault == "none" else None)


async def test_a_tool_resumes_its_session(pool):
    with serving(security_of(pool)) as server:
        peers = []

        async def note(stream):
            peers.append(stream.peer)
            await stream.receive()
            await stream.send("value")

        server.register(Command.CONFIG_VAL, Level.READ, note)
        answer = await tool(pool, "condor_config_val", "-address", str(server.address), "ONE", "TWO")

    assert answer.stdout.split() == ["value", "value"]
    assert peers[0].identity == peers[1].identity == f"{pool.user.pw_name}@test"
    assert len(server.security.accepted) == 1


@pytest.mark.parametrize("method", ["PASSWORD", "SSL"])
def test_the_daemon_runs_a_job_with_keys_that_only_the_masters_user_can_read(make_pool, newest, method):
    config = "SEC_USE_FAMILY_SESSION = false\nSEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false"
    pool = make_pool(newest, slots=[static(1)], config=config, hold_negotiator=True, privileged=True)
    issue_certificates(pool)
    for secret in [pool.write("passwords/POOL", "password"), *pool.folder.glob("*.key")]:
        os.chown(secret, os.geteuid(), os.getegid())
    pool.submit("ann")
    pool.reconfig(f"{ALL_METHODS}\nALLOW_NEGOTIATOR = $(POOL_USERS), carol@certified\nNEGOTIATOR.{ONLY} = {method}")

    pool.start_negotiator()

    pool.wait_for_running({"ann": 1})
    assert pool.ads("Negotiator", "AuthenticationMethod") == [{"AuthenticationMethod": method}]


HOST_BASED = """
SEC_DEFAULT_AUTHENTICATION = OPTIONAL
SEC_DEFAULT_ENCRYPTION = OPTIONAL
SEC_DEFAULT_INTEGRITY = OPTIONAL
SEC_USE_FAMILY_SESSION = false
POOL_USERS = 127.0.0.*
"""


async def test_a_host_based_pool_needs_no_credentials(make_pool, release):
    pool = make_pool(release, slots=[static(1)], config=HOST_BASED)
    pool.submit("ann")
    unusable = {ONLY: "PASSWORD", "SEC_DEFAULT_AUTHENTICATION": "NEVER"}

    pool.wait_for_running({"ann": 1})
    assert await collector_takes(pool, client_of(pool, **unusable))
    with serving(
        security_of(pool, ALLOW_DAEMON="localhost", ALLOW_ADMINISTRATOR="*host", ALLOW_NEGOTIATOR="10.0.0.0/8")
    ) as server:
        assert await ping(pool, server.address, "DAEMON") == "unauthenticated@unmapped"
        assert await ping(pool, server.address, "ADMINISTRATOR", **unusable) == "unauthenticated@unmapped"
        assert await ping(pool, server.address, "NEGOTIATOR") is None
