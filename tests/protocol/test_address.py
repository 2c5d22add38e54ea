from contextlib import ExitStack

import pytest

from protocol.address import Address
from protocol.errors import Malformed
from protocol.inherit import Endpoint, take_inheritance
from protocol.security.knobs import Knobs
from protocol.transport.dial import routes
from protocol.transport.network import network_settings_from
from protocol.transport.ports import bind_ports, published_address


@pytest.mark.parametrize(
    ("text", "written"),
    [
        (" cm.example.org ", "<cm.example.org:9618>"),
        ("cm:1?sock=collector", "<cm:1?sock=collector>"),
        ("::1", "<[::1]:9618>"),
        ("<[::1]:5?addrs=[--1]-5+10.0.0.1-5&noUDP>", "<[::1]:5?addrs=[--1]-5+10.0.0.1-5&noUDP>"),
    ],
)
def test_addresses_are_read_as_daemons_and_people_write_them(text, written):
    assert str(Address.parse(text)) == written


@pytest.mark.parametrize("text", ["", "<>", "a:70000", "a:b", "<a:1", "a b", "<a:1?x=\n>", "a" * 10_000])
def test_anything_else_is_refused(text):
    with pytest.raises(Malformed):
        Address.parse(text)


def test_brokers_are_skipped_inside_the_private_network():
    address = Address.parse(
        "<192.0.2.1:1?CCBID=cm:2%3fsock%3dc#7%20cm2:3#8&PrivNet=lab&PrivAddr=%3c10.0.0.1:4%3e&sock=s>"
    )
    inside = address.seen_from("lab")

    assert [(str(broker), number) for broker, number in address.brokers()] == [("<cm:2?sock=c>", "7"), ("<cm2:3>", "8")]
    assert (inside.routes(), inside.brokers(), inside.parameter("sock")) == ([("10.0.0.1", 4)], [], "s")
    assert address.seen_from("elsewhere") == address


@pytest.mark.parametrize(("knobs", "ports"), [({}, [3, 2, 1]), ({"ENABLE_IPV4": "False"}, [2])])
async def test_routes_go_from_widely_reachable_to_loopback(knobs, ports):
    address = Address.parse("<127.0.0.1:1?addrs=127.0.0.1-1+[fd00--1]-2+10.0.0.1-3>")

    assert [port for _, port in await routes(address, Knobs(knobs.get))] == ports


def test_our_own_port_is_published_without_udp():
    knobs = Knobs({"IPV4_ADDRESS": "127.0.0.1", "BIND_ALL_INTERFACES": "false", "FULL_HOSTNAME": "cm"}.get)
    network = network_settings_from(knobs)
    with ExitStack() as stack:
        listeners = list(map(stack.enter_context, bind_ports(network)))
        port = listeners[0].getsockname()[1]

        assert str(published_address(network, listeners)) == f"<127.0.0.1:{port}?addrs=127.0.0.1-{port}&noUDP&alias=cm>"


def test_the_masters_variables_are_read_and_removed():
    environment = {
        "CONDOR_INHERIT": "7 <10.0.0.1:9618> 0 SharedPort:cookie/negotiator_7*5*6*0* 1 4*6*0* 2 3*2*0* 0",
        "CONDOR_PRIVATE_INHERIT": "SessionKey:a:1#[]secret FamilySessionKey:family:2#[]secret",
    }

    inherited = take_inheritance(environment)

    assert (inherited.parent_pid, inherited.endpoint) == (7, Endpoint("negotiator_7", 5))
    assert (inherited.tcp_descriptors, inherited.udp_descriptors) == ((4,), (3,))
    assert (inherited.parent_key, inherited.family_key) == ("a:1#[]secret", "family:2#[]secret")
    assert "secret" not in repr(inherited)
    assert take_inheritance(environment) is None and not environment
