"""The addresses, ports and names that the configuration gives our connections."""

import socket
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from protocol.ad import Ad
from protocol.address import Address
from protocol.collector import Collectors
from protocol.commands import Command, Level
from protocol.errors import Refused, TimedOut, TooOld, Unreachable
from protocol.security.authorization import Host
from protocol.security.host_names import addresses_of, names_of
from protocol.security.knobs import Knobs
from protocol.transport.dial import dial
from protocol.transport.network import network_settings_from
from tests.protocol.peers import TIMEOUT, client, security, serving


def network(**knobs):
    return network_settings_from(Knobs({name: str(value) for name, value in knobs.items()}.get))


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield Address(*server.getsockname())


@pytest.mark.parametrize(
    ("knobs", "incoming", "outgoing", "warned"),
    [
        ({"LOWPORT": 9000, "HIGHPORT": 9001}, [9000, 9001], [9000, 9001], set()),
        ({"LOWPORT": 9000, "HIGHPORT": 9000, "OUT_LOWPORT": 7000, "OUT_HIGHPORT": 7000}, [9000], [7000], set()),
        ({"LOWPORT": 9000}, [], [], {"LOWPORT"}),
        ({"IN_LOWPORT": 9, "IN_HIGHPORT": 8}, [], [], {"IN_LOWPORT"}),
    ],
)
def test_port_ranges(knobs, incoming, outgoing, warned):
    settings = network(**knobs)

    assert (list(settings.incoming_ports), list(settings.outgoing_ports)) == (incoming, outgoing)
    assert {knob for knob, _ in settings.knobs.warnings} == warned


async def test_a_connection_leaves_from_our_address_and_port_until_the_range_is_used_up(listener):
    with ExitStack() as stack:
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.2", 0))
        port = reserved.getsockname()[1]
        settings = network(BIND_ALL_INTERFACES=False, IPV4_ADDRESS="127.0.0.2", OUT_LOWPORT=port, OUT_HIGHPORT=port)

        assert stack.enter_context(await dial(listener, settings, TIMEOUT)).local == Address("127.0.0.2", port)
        with pytest.raises(Unreachable, match="every outgoing port"):
            await dial(listener, settings, TIMEOUT)


@pytest.mark.parametrize(
    ("ip", "name"), [("10.0.0.1", "10-0-0-1.pool"), ("::1", "0--1.pool"), ("fd00::2", "fd00--2.pool")]
)
def test_without_dns_a_name_spells_its_address(ip, name):
    knobs = Knobs({"NO_DNS": "true", "DEFAULT_DOMAIN_NAME": "Pool"}.get)

    assert (names_of(ip_address(ip), knobs), addresses_of(name.upper(), knobs)) == ((name,), [ip_address(ip)])
    with pytest.raises(Unreachable, match="NO_DNS"):
        addresses_of("localhost", knobs)


def test_a_listed_host_is_followed_to_its_new_address(monkeypatch):
    def admits(ip):
        return Level.READ in settings.authorization.levels("ann@pool", Host(ip_address(ip)))

    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [((home, 0),)])
    home = "10.0.0.1"
    settings = security(ALLOW_DEFAULT="cm").settings
    home = "10.0.0.2"
    settings.look_up_hosts_again()

    assert (admits("10.0.0.1"), admits("10.0.0.2")) == (False, True)


async def test_a_query_has_a_timeout_of_its_own_which_the_multiplier_stretches(listener):
    collectors = Collectors(client(NEGOTIATOR_TIMEOUT_MULTIPLIER=3), [listener], TIMEOUT, query_timeout=0.01)
    with pytest.raises(TimedOut, match=r"after 0\.03 s"):
        await collectors.query(Command.QUERY_STARTD_ADS, Ad())


async def test_port_zero_without_an_address_file_names_the_knob(tmp_path):
    collectors = Collectors(client(COLLECTOR_ADDRESS_FILE=tmp_path / "absent"), [Address("127.0.0.1", 0)], TIMEOUT)
    with pytest.raises(Unreachable, match=r"COLLECTOR_ADDRESS_FILE .*absent gives no other: No such file"):
        await collectors.query(Command.QUERY_STARTD_ADS, Ad())


@pytest.mark.parametrize(("release", "error", "text"), [("23.0.27", TooOld, "23.0.27.*23.2"), ("23.9.6", Refused, "")])
async def test_a_collector_that_is_too_old_for_a_query_is_named(release, error, text, monkeypatch):
    async def nothing(stream):
        await stream.receive()

    monkeypatch.setattr("protocol.security.accept.OUR_VERSION", f"$CondorVersion: {release} $")
    async with serving([(Command.DC_NOP, Level.ALLOW, nothing)]) as server:
        with pytest.raises(error, match=text or None):
            await Collectors(client(), [server.address], TIMEOUT).query(Command.QUERY_MULTIPLE_PVT_ADS, Ad())
