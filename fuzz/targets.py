"""What to fuzz. A target may reject its input with its own error; any other exception is a finding."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from fuzz.tangles import tangle
from negotiator.accounting import journal_format
from negotiator.config.config import Config
from negotiator.insight.recording import reader, writer
from negotiator.insight.recording.replay import replay
from negotiator.lab.model.pool import ModelPool
from negotiator.matching.language.syntax import parse_error
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import SlotTable
from protocol.ad import Ad
from protocol.address import Address
from protocol.commands import Level
from protocol.errors import ProtocolError, SettingError
from protocol.inherit import take_inheritance
from protocol.security.initiate import agreed_lifetime
from protocol.security.knobs import Knobs
from protocol.security.mapfile import MapFile
from protocol.security.policy import read_policy, reconcile
from protocol.security.sessions import ready_made
from protocol.transport.framing import Framer
from protocol.values import AdList, Reader, WireValue, encode

_SLOT = Ad({"Name": '"slot1@a"', "Cpus": "4", "Load": "0.5", "Start": "TARGET.Cpus < Cpus", "Loop": "Loop + 1"})
_NO_KNOBS = Knobs(lambda name: None)


@dataclass(frozen=True, slots=True)
class Target:
    check: Callable[[bytes], None]
    seeds: tuple[bytes, ...]


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _packets(data: bytes, step: int, key: bytes | None) -> list[object]:
    framer = Framer()
    if key:
        framer.encrypt(key)
    packets: list[object] = []
    with suppress(ProtocolError):
        for start in range(0, len(data), step):
            framer.feed(data[start : start + step])
            packets += iter(framer.next_packet, None)
    return packets


def frames(data: bytes) -> None:
    """How the bytes are cut makes no difference, and nothing passes for encrypted without the key."""
    assert _packets(data, 3, None) == _packets(data, len(data) + 1, None)
    assert not _packets(data, len(data) + 1, bytes(32))


def _read_ad(data: bytes, counted: bool, bulk: bool) -> tuple[Ad, int] | None:
    message = Reader(data, counted, bulk)
    with suppress(ProtocolError):
        return message.ad(), message.position
    return None


def ads(data: bytes) -> None:
    """The fast way of reading an ad agrees with the plain one, and no value has two types."""
    for counted in (False, True):
        read = _read_ad(data, counted, bulk=False)
        assert read == _read_ad(data, counted, bulk=True)
        ad = read[0] if read else Ad()
        for name in ad:
            assert [ad.string(name), ad.number(name), ad.boolean(name)].count(None) >= 2
        with suppress(ProtocolError):
            AdList(counted).feed(data, last=True)
        with suppress(ProtocolError):
            Reader(data, counted).real()


def addresses(data: bytes) -> None:
    """An address reads back as it was written."""
    with suppress(ProtocolError):
        take_inheritance({"CONDOR_INHERIT": _text(data)})
    try:
        address = Address.parse(_text(data))
    except ProtocolError:
        return
    assert len(data) > 800 or Address.parse(str(address)) == address
    with suppress(ProtocolError):
        address.routes(), address.brokers(), address.seen_from("net"), address.behind_shared_port("id")


def handshakes(data: bytes) -> None:
    with suppress(ProtocolError):
        ready_made(_text(data), "someone")
    with suppress(ProtocolError):
        request, policy = Reader(data).ad(), read_policy(_NO_KNOBS, Level.READ)
        agreed_lifetime(policy, request)
        reconcile(policy, ["FS"], request)
    if b"@include" not in data:
        with suppress(SettingError):
            MapFile(_NO_KNOBS, "MAP", _text(data)).map("SSL", "/CN=ann")


def expressions(data: bytes) -> None:
    """What does not parse has no value."""
    text = _text(data.replace(b"\0", b""))
    value = evaluate(text, _SLOT, _SLOT)
    assert value is None or not parse_error(text)


def tangles(data: bytes) -> None:
    """No web of attributes crashes our own process. Coverage does not reach the library, so `data` is only a seed."""
    expression, slot, job = tangle(data)
    evaluate(expression, slot, job)
    SlotTable([slot], 0).values(expression, job)


def journals(data: bytes) -> None:
    """What loads can be written again without loss."""
    with suppress(journal_format.BadRecord):
        records = journal_format.parse(data).records
        rewritten = journal_format.snapshot(records, 1, 0)
        try:
            assert journal_format.parse(rewritten).records == records
        except journal_format.BadRecord as error:
            raise AssertionError("our own snapshot does not load") from error


def recordings(data: bytes) -> None:
    """What is accepted can be planned."""
    with suppress(reader.RecordingError):
        replay(reader.read(data), {})


def _recording() -> bytes:
    knobs = {"GROUP_NAMES": "g", "GROUP_QUOTA_g": "3", "LIC_LIMIT": "2"}
    pool = ModelPool(Config(knobs))
    pool.add_slots(2, cpus=2, partitionable=True)
    pool.submit("g.ann", 3, ConcurrencyLimits='"lic"')
    pool.cycle()
    pool.submit("bob", 3)
    plan = pool.cycle(collector_lags=True)
    assert pool.snapshot
    return "".join(writer.write(pool.snapshot, knobs, plan)).encode()


_REQUEST = Ad.of(Authentication="REQUIRED", AuthMethods="FS", Encryption="NEVER", SessionDuration="60", SessionLease=9)
_MESSAGES: list[list[WireValue]] = [[_SLOT], [1, _SLOT, 0]]
TARGETS = {
    "frames": Target(frames, (Framer().frame(b"one") + Framer().frame(bytes(40)),)),
    "ads": Target(ads, tuple(encode(values, counted) for values in _MESSAGES for counted in (False, True))),
    "addresses": Target(
        addresses,
        (
            b"<[::1]:9618?addrs=10.0.0.1-9618+[--1]-9618&noUDP&PrivNet=net&PrivAddr=%3c10.0.0.2:1%3e&CCBID=cm:1#7>",
            b"7 <10.0.0.1:9618> 0 SharedPort:cookie/id*5*6* 1 4*6* 2 3*2* 0",
        ),
    ),
    "handshakes": Target(
        handshakes,
        (encode([_REQUEST], False), b'id#[ValidCommands="416";SessionExpires=9;]0f', rb"SSL /CN=(.*)/i \1@pool"),
    ),
    "expressions": Target(
        expressions,
        (
            b'ifThenElse(MY.Cpus >= 2 && Name =?= "a\\"b", {1, 2.5}[0], [x = Load].x) ?: -Loop',
            b"Start ? 1e3 % 7 : !true",
        ),
    ),
    "tangles": Target(tangles, (b"seed",)),
    "recordings": Target(recordings, (_recording(),)),
    "journals": Target(
        journals, (b"107 1 CreationTimestamp 5\n105 \n101 Customer.a * *\n103 Customer.a Priority 0.5\n106 \n102 b\n",)
    ),
}
