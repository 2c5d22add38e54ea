"""Our client against our server: sessions, and what must be refused."""

import os
import time
from dataclasses import replace

import pytest

from protocol.ad import Ad
from protocol.commands import Command, Level
from protocol.errors import Disconnected, Refused
from protocol.inherit import take_inheritance
from protocol.security import initiate
from protocol.security.sessions import SessionCache, ready_made
from protocol.transport.dial import dial
from tests.protocol.peers import OPEN, STRICT, TIMEOUT, client, play, relay, secret_file, serving, token_knobs

ONLY = "SEC_DEFAULT_AUTHENTICATION_METHODS"
FAMILY = "family:1#[]secret"


@pytest.fixture
def changes():
    """Who got a change through."""
    return []


@pytest.fixture
def key_knobs(tmp_path):
    return {"SEC_TOKEN_POOL_SIGNING_KEY_FILE": str(secret_file(tmp_path / "POOL", b"key"))}


@pytest.fixture
async def server(changes, key_knobs):
    async def change(stream):
        await stream.receive()
        changes.append(stream.peer.identity)
        await stream.send(1)

    handlers = [(command, Level.ADMINISTRATOR, change) for command in (Command.DELETE_USER, Command.DC_OFF_FAST)]
    async with serving(handlers, **STRICT, **key_knobs, SEC_ENABLE_REMOTE_ADMINISTRATION=True) as server:
        yield server


async def delete_user(sender, address, command=Command.DELETE_USER, **options):
    with await sender.connect(address, command, timeout=TIMEOUT, **options) as stream:
        await stream.send("ann")
        await stream.receive()


async def connection(server):
    return await dial(server.address, server.security.settings.network, TIMEOUT)


def token_holder(server, folder, **claims):
    return client(**token_knobs(folder / "tokens", server.security.settings.keyring.signing_keys()["POOL"], **claims))


async def test_a_session_is_resumed_and_is_made_anew_when_the_server_forgets_it(server, changes):
    sender = client()
    for _ in range(3):
        await delete_user(sender, server.address)
    assert len(server.security.accepted) == 1

    server.security.accepted = SessionCache()
    await delete_user(sender, server.address)

    assert len(changes) == 4


async def test_a_stale_capability_gives_way_to_authentication(server, changes):
    await delete_user(client(), server.address, capability="gone#[]secret")

    assert changes[0].endswith("@test")


async def test_a_session_ends_when_its_token_is_revoked_or_its_user_is_denied(server, changes, key_knobs, tmp_path):
    sender = token_holder(server, tmp_path, sub="ann@test")
    for change in ({"SEC_TOKEN_REVOCATION_EXPR": 'sub == "ann@test"'}, {"DENY_ADMINISTRATOR": "ann@*"}):
        server.security.reconfigure((OPEN | STRICT | key_knobs).get)
        await delete_user(sender, server.address)
        server.security.reconfigure((OPEN | STRICT | key_knobs | change).get)
        with pytest.raises((Refused, Disconnected)):
            await delete_user(sender, server.address)

    assert changes == ["ann@test"] * 2


async def test_a_session_does_not_outlive_its_token(server, tmp_path, monkeypatch):
    sender = token_holder(server, tmp_path, sub="ann@test", exp=int(time.time()) + 600)
    await delete_user(sender, server.address)
    session = sender.security.initiated.get((server.address, Command.DELETE_USER))

    monkeypatch.setattr(time, "time", lambda: session.last_used + 700)

    assert session.alive and server.security.resumable(session.id) is None


async def test_a_name_with_a_line_break_is_refused(server, changes, tmp_path):
    with pytest.raises((Refused, Disconnected)):
        await delete_user(token_holder(server, tmp_path, sub="ann\n@test"), server.address)

    assert not changes


async def test_a_weak_session_does_not_reach_a_stricter_level():
    knobs = {"SEC_ADMINISTRATOR_AUTHENTICATION": "REQUIRED", "SEC_WRITE_AUTHENTICATION": "OPTIONAL"}

    async def report(stream):
        await stream.send(stream.peer.holds(Level.ADMINISTRATOR))

    async with serving([(Command.SET_PRIORITYFACTOR, Level.WRITE, report)], **knobs) as server:
        sender = client()
        with await sender.connect(server.address, Command.SET_PRIORITYFACTOR, timeout=TIMEOUT) as stream:
            assert not (await stream.receive()).integer()
        session = sender.security.initiated.get((server.address, Command.SET_PRIORITYFACTOR))
        with await connection(server) as stream:
            assert not await initiate.resume(stream, Command.DC_NOP_ADMINISTRATOR, session)


async def test_an_overheard_session_id_does_not_carry_an_order_that_has_no_payload(server):
    sender = client()
    await delete_user(sender, server.address)
    overheard = replace(sender.security.initiated.get((server.address, Command.DELETE_USER)), key=None)

    with await connection(server) as stream:
        assert not await initiate.resume(stream, Command.DC_OFF_FAST, overheard)


async def test_the_family_session_and_the_admin_capability_need_no_other_credential(server, changes):
    relative = client(**{ONLY: "PASSWORD"})
    for member in (server, relative):
        variables = {"CONDOR_INHERIT": "1 <127.0.0.1:1> 0 0", "CONDOR_PRIVATE_INHERIT": f"FamilySessionKey:{FAMILY}"}
        member.security.inherit(take_inheritance(variables))

    await delete_user(relative, server.address)
    await delete_user(client(**{ONLY: "PASSWORD"}), server.address, capability=server.admin_capability())

    assert changes == ["condor@family", "collector-side@matchsession"]


async def test_the_right_session_with_the_wrong_key_changes_nothing(server, changes):
    with pytest.raises(Disconnected):
        await delete_user(client(), server.address, capability=server.admin_capability() + "0")

    assert not changes


@pytest.mark.parametrize("asks_for_our_nonce", [True, False])
async def test_a_recorded_connection_cannot_be_played_again(server, changes, asks_for_our_nonce):
    session = ready_made(server.admin_capability(), "server")
    request = Ad.of(
        Command=int(Command.DELETE_USER), UseSession="YES", Sid=session.id, ResumeResponse=asks_for_our_nonce
    )
    async with relay(server.address) as (address, packets):
        with await dial(address, server.security.settings.network, TIMEOUT) as stream:
            await stream.send(Command.DC_AUTHENTICATE, request)
            if asks_for_our_nonce:
                await stream.receive()
            stream.framer.encrypt(session.key)
            await stream.send("ann")
            await stream.receive()

    await play(server.address, b"".join(packets))

    assert len(changes) == 1


async def test_an_offer_that_is_changed_on_the_way_is_noticed(server, changes):
    async with relay(server.address, lambda packet: packet.replace(b"86400", b"86399")) as (address, _):
        with pytest.raises(Refused, match="integrity"):
            await delete_user(client(**{ONLY: "IDTOKENS"}, SEC_TOKEN_POOL_SIGNING_KEY_FILE=key_file(server)), address)

    assert not changes


def key_file(server):
    return server.security.settings.knobs.text("SEC_TOKEN_POOL_SIGNING_KEY_FILE")


@pytest.mark.parametrize("feature", ["AUTHENTICATION", "ENCRYPTION"])
async def test_a_server_that_gives_less_than_we_require_is_refused(feature):
    def asks_for_nothing(packet):
        return packet.replace(b"REQUIRED", b"OPTIONAL")

    async with serving() as server, relay(server.address, asks_for_nothing) as (address, _):
        with pytest.raises(Refused, match="which we require"):
            await client(**{f"SEC_CLIENT_{feature}": "REQUIRED"}).tell(address, Command.DC_NOP_READ, timeout=TIMEOUT)


async def test_a_server_outside_allow_client_is_refused(server):
    with pytest.raises(Refused, match="ALLOW_CLIENT"):
        await delete_user(client(ALLOW_CLIENT="10.*"), server.address)


@pytest.mark.parametrize("proof", ["good", "absent", "open", "link", "for another server"])
async def test_fs_takes_only_a_private_directory_made_for_us(tmp_path, proof):
    async with serving(
        **STRICT, FS_LOCAL_DIR=tmp_path, SEC_READ_ENCRYPTION="NEVER", SEC_READ_INTEGRITY="NEVER"
    ) as server:
        with await connection(server) as stream:
            request = Ad.of(Command=int(Command.DC_NOP_READ), Authentication="REQUIRED", AuthMethods="FS")
            await stream.send(Command.DC_AUTHENTICATE, request)
            await stream.receive()
            await stream.send(4)
            await stream.receive()
            suffix = "127.0.0.1:1" if proof == "for another server" else server.address.host_and_port
            path = (await stream.receive()).string() + suffix
            if proof == "link":
                os.symlink(tmp_path, path)
            elif proof != "absent":
                os.mkdir(path)
                os.chmod(path, 0o755 if proof == "open" else 0o700)
            await stream.send(0, suffix)

            assert (await stream.receive()).integer() == (0 if proof == "good" else -1)
