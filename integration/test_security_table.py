"""Every command that negotiatord serves, against every level and every kind of bad credential."""

import signal

import pytest

from integration.wire import TIMEOUT, security_of
from protocol.ad import Ad
from protocol.address import Address
from protocol.commands import Command, Level
from protocol.errors import Disconnected, Refused
from protocol.security.sessions import SessionCache
from protocol.transport.framing import Framer
from protocol.values import encode
from tests.protocol.peers import STRICT, client, play, relay, token_knobs

USER = "victim@test"
LEASE = Ad.of(Submitter=USER, Action="set", Duration=600, Ceiling=3, Floor=3, PriorityFactor=3)
# What each command needs, and a payload that would take effect.
COMMANDS = {
    "READ": {
        "GET_PRIORITY GET_PRIORITY_ROLLUP GET_PRIORITY_ROLLUP_BEFORE_24 DC_NOP_READ": [],
        "GET_RESLIST CONFIG_VAL DC_CONFIG_VAL": [USER],
        "QUERY_NEGOTIATOR_ADS QUERY_ACCOUNTING_ADS": [Ad()],
        "GET_CYCLE_STATUS GET_RECORDING": [],
        "EXPLAIN": ["submitter", USER],
        "DC_CONFIG_RUNTIME DC_CONFIG_PERSIST": ["KNOB", "KNOB = 3"],  # SETTABLE_ATTRS_* decides beyond this
    },
    "WRITE": {"SET_PRIORITYFACTOR": [USER, 3.0], "DC_NOP_WRITE": []},
    "ADMINISTRATOR": {
        "SET_PRIORITY SET_ACCUMUSAGE": [USER, 3.0],
        "SET_BEGINTIME SET_LASTTIME SET_CEILING SET_FLOOR": [USER, 3],
        "RESET_USAGE DELETE_USER": [USER],
        "MANAGE_CEILING MANAGE_FLOOR MANAGE_PRIORITY_FACTOR": [LEASE],
        "DC_FETCH_LOG": [0, "NEGOTIATOR"],
        "RESET_ALL_USAGE DC_RECONFIG DC_RECONFIG_FULL DC_NOP_ADMINISTRATOR DC_NOP_OWNER": [],
        "DC_OFF_GRACEFUL DC_OFF_FAST DC_OFF_PEACEFUL DC_OFF_FORCE DC_SET_PEACEFUL_SHUTDOWN DC_SET_FORCE_SHUTDOWN": [],
    },
    "DAEMON": {"DC_RAISESIGNAL": [signal.SIGTERM], "DC_NOP_DAEMON": []},
    "DAEMON ADMINISTRATOR ADVERTISE_SCHEDD": {"RESCHEDULE": []},
    "ALLOW": {"DC_NOP DC_QUERY_INSTANCE": []},
    **{level: {f"DC_NOP_{level}": []} for level in ("NEGOTIATOR", "CONFIG")},
    **{f"ADVERTISE_{kind}": {f"DC_NOP_ADVERTISE_{kind}": []} for kind in ("STARTD", "SCHEDD", "MASTER")},
}
NEEDS = {
    Command[name]: set(levels.split()) for levels, rows in COMMANDS.items() for row in rows for name in row.split()
}
PAYLOADS = {Command[name]: rows[row] for rows in COMMANDS.values() for row in rows for name in row.split()}
HOLDS = {
    level.name: {"ALLOW", "READ", level.name, *["WRITE"] * (level.name in ("ADMINISTRATOR", "DAEMON"))}
    for level in Level
    if level not in (Level.ALLOW, Level.CLIENT)
}
TRACES = ("Setting the", "Resetting the", "Deleting", "Got DC_")
CONFIG = "\n".join(
    [
        *(f"ALLOW_{level}_NEGOTIATOR = $(POOL_USERS), {level}@level" for level in HOLDS),
        'NEGOTIATOR.SEC_TOKEN_REVOCATION_EXPR = jti == "revoked"',
        "USE_SHARED_PORT = false",
    ]
)


class Daemon:
    def __init__(self, pool):
        self.pool = pool
        [ad] = pool.wait_for(lambda: pool.ads("Negotiator", "MyAddress"))
        self.address = Address.parse(ad["MyAddress"])
        self.key = security_of(pool).settings.keyring.signing_keys()["POOL"]
        pool.run("condor_userprio", "-setfactor", USER, "7")

    def state(self):
        """All that the commands could change."""
        record = self.pool.run("condor_userprio", "-negotiator", "-modular", "-long", "-allusers").stdout
        kept = [line for line in record.splitlines() if line.startswith(("Name", "PriorityFactor", "Ceiling", "Floor"))]
        orders = [line for line in self.pool.log().splitlines() if any(map(line.__contains__, TRACES))]
        assert f'Name = "{USER}"' in kept and orders
        return self.pool.pid(), kept, orders

    def holder(self, folder, knobs=STRICT, key=None, **claims):
        return client(**knobs | token_knobs(folder, key or self.key, **{"sub": "condor@test"} | claims))

    async def admits(self, sender, command):
        """Whether `command` gets through a new handshake. If it does, it is carried out."""
        sender.security.initiated = SessionCache()
        try:
            await sender.tell(self.address, command, *PAYLOADS.get(command, []), timeout=TIMEOUT)
        except (Refused, Disconnected):
            return False
        return True

    def would_admit(self, tokens, commands):
        """Those of `commands` that condor_ping finds open to a token. None of them is carried out."""
        self.pool.run("mkdir", "-p", "pinged")
        folder = self.pool.write("pinged/token", (tokens / "token").read_text()).parent
        ping = ["env", f"_CONDOR_SEC_TOKEN_DIRECTORY={folder}", "condor_ping", "-address", str(self.address), "-table"]
        rows = self.pool.run(*ping, *(str(int(command)) for command in commands), check=False).stdout.splitlines()
        return {int(row.split()[0]) for row in rows if " ALLOW " in row}


@pytest.fixture(scope="module")
def daemon(make_shared_pool, newest):
    return Daemon(make_shared_pool(newest, schedds=0, security="token", config=CONFIG))


@pytest.fixture(autouse=True)
def nothing_changes(daemon):
    before = daemon.state()
    yield
    assert daemon.state() == before


@pytest.mark.parametrize("limited_by", ["lists", "scope"])
@pytest.mark.parametrize("level", HOLDS)
async def test_a_level_opens_exactly_its_own_commands(daemon, tmp_path, level, limited_by):
    claims = {"sub": f"{level}@level"} if limited_by == "lists" else {"scope": f"condor:/{level}"}
    sender = daemon.holder(tmp_path, **claims)
    allowed = {command for command, needs in NEEDS.items() if needs & HOLDS[level]}

    assert [command for command in NEEDS.keys() - allowed if await daemon.admits(sender, command)] == []
    assert daemon.would_admit(tmp_path, allowed) == allowed


BAD_CREDENTIALS = {
    "no token": {"iss": "another pool"},
    "expired": {"exp": 1},
    "revoked": {"jti": "revoked"},
    "wrongly signed": {"key": b"another key"},
    "no user": {"sub": None},
    "offers no authentication": {"knobs": {"SEC_CLIENT_AUTHENTICATION": "NEVER"}},
    "offers no encryption": {"knobs": {"SEC_CLIENT_ENCRYPTION": "NEVER"}},
    "offers no integrity": {"knobs": {"SEC_CLIENT_INTEGRITY": "NEVER"}},
    "offers only its word": {
        "knobs": {"SEC_CLIENT_AUTHENTICATION_METHODS": "CLAIMTOBE", "SEC_CLAIMTOBE_USER": "condor"}
    },
}


@pytest.mark.parametrize("fault", BAD_CREDENTIALS)
async def test_a_bad_credential_opens_nothing(daemon, tmp_path, fault):
    sender = daemon.holder(tmp_path, **BAD_CREDENTIALS[fault])

    assert [command for command in NEEDS if await daemon.admits(sender, command)] == []


async def test_a_user_on_no_list_gets_only_what_is_open_to_all(daemon, tmp_path):
    sender = daemon.holder(tmp_path, sub="stranger@test")

    admitted = {command for command in NEEDS if await daemon.admits(sender, command)}

    assert admitted == {Command.DC_NOP, Command.DC_QUERY_INSTANCE}


async def test_no_command_is_served_outside_the_table(daemon, tmp_path):
    sender = daemon.holder(tmp_path)

    assert [command for command in set(Command) - NEEDS.keys() if await daemon.admits(sender, command)] == []


async def test_no_command_is_served_without_a_handshake(daemon):
    for command, payload in PAYLOADS.items():
        assert await play(daemon.address, Framer().frame(encode([command, *payload], counted=False))) == b""


async def test_a_tampered_payload_and_a_replayed_connection_are_refused(daemon, tmp_path):
    sender = daemon.holder(tmp_path)
    for command in filter(PAYLOADS.get, NEEDS):
        tampering = []

        def alter(packet, tampering=tampering):
            return packet[:-1] + bytes([packet[-1] ^ 1]) if tampering else packet

        async with relay(daemon.address, alter) as (address, packets):
            with await sender.connect(address, command, timeout=TIMEOUT) as stream:
                tampering.append(True)
                await stream.send(*PAYLOADS[command])
                with pytest.raises(Disconnected):
                    await stream.receive()

        assert b"AUTHORIZED" not in await play(daemon.address, b"".join(packets))
