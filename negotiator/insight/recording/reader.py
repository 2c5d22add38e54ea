"""Reading a recording that anyone may have written."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

from pydantic import TypeAdapter, ValidationError

from negotiator.insight.errors import InsightError
from negotiator.insight.recording.format import (
    FORMAT,
    MOST_ADS,
    MOST_ATTRIBUTES,
    VERSION,
    Document,
    Ratio,
    StoredAd,
    StoredCarry,
)
from negotiator.planning.values.policy import Weighing
from negotiator.planning.values.slots import Claim, in_parents_classes, read_slot
from negotiator.planning.values.snapshot import ClassHistory, InFlight, Request, Snapshot
from negotiator.shares.amounts import Amount, simplest
from negotiator.shares.carries import Carry
from negotiator.shares.entitlements import Party
from protocol.ad import Ad

_LARGEST = 2**63


class RecordingError(InsightError):
    """The file is no recording that this release can use."""


@dataclass(frozen=True)
class Recording:
    document: Document
    slot_ads: Sequence[Ad]
    late: frozenset[Request]
    without_slots: Snapshot

    def snapshot(self, weighing: Weighing) -> Snapshot:
        """The slots' weights depend on the policy."""
        slots = in_parents_classes([read_slot(ad, weighing) for ad in self.slot_ads], weighing)
        classes = {slot.key: slot.slot_class for slot in slots}
        in_flight = [
            each._replace(claim=each.claim._replace(slot_class=classes.get(each.slot, "")))
            for each in self.without_slots.in_flight
        ]
        snapshot = replace(self.without_slots, slots=slots, in_flight=in_flight)
        claims = [claim for slot in snapshot.slots for claim in (slot.running, slot.arriving) if claim]
        claims += [each.claim for each in snapshot.in_flight]
        names = {claim.submitter for claim in claims} | {request.submitter for request in snapshot.requests}
        if missing := names - snapshot.standings.keys():
            raise RecordingError(f"standings: there is none for {min(missing)}")
        _require(len({slot.key for slot in snapshot.slots}) == len(snapshot.slots), "slots: two have the same name")
        return snapshot


def read(data: bytes | bytearray) -> Recording:
    document = _parse(data)
    _require(len(document.slots) + len(document.requests) <= MOST_ADS, f"it has more than {MOST_ADS} ads")
    _check_numbers(document)
    request_ads = _ads(document.requests, "requests", MOST_ATTRIBUTES)
    slot_ads = _ads(document.slots, "slots", MOST_ATTRIBUTES - sum(map(len, request_ads)))
    requests = [
        replace(Request.read(stored.queue, stored.position, ad), count=stored.count)
        for stored, ad in zip(document.requests, request_ads, strict=True)
    ]
    snapshot = Snapshot(
        now=document.now,
        slots=(),
        requests=requests,
        standings=document.standings,
        unavailable=frozenset(document.unavailable),
        in_flight=[
            InFlight(
                e.slot, Claim(e.submitter, _amount(e.weight), e.limits), e.victims, e.acknowledged, e.leaves, e.schedd
            )
            for e in document.in_flight
        ],
        back_offs=document.back_offs,
        carries=_carries(document.carries),
        passed_over=dict(document.passed_over),
        overdue=frozenset(document.overdue),
        claim_ids=dict(document.claim_ids or ()),
        single_job_limits=frozenset(document.single_job_limits),
        observations=document.observations,
        classes={
            name: ClassHistory(each.usage, _carries(each.carries), dict(each.passed_over))
            for name, each in document.classes.items()
        },
        reservations=document.reservations or (),
        unreservable=frozenset(document.unreservable),
        run_times=dict(document.run_times),
    )
    late = frozenset(request for request, stored in zip(requests, document.requests, strict=True) if stored.late)
    return Recording(document, slot_ads, late, snapshot)


def _parse(data: bytes | bytearray) -> Document:
    try:
        tree = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RecordingError(f"it is not JSON, or was cut short: {error}") from None
    is_ours = isinstance(tree, dict) and tree.get("format") == FORMAT
    _require(is_ours, f'it is not a recording: its "format" is not "{FORMAT}"')
    version = tree.get("version")
    _require(version == VERSION, f"it has format version {version!r:.20}, and this release reads {VERSION}")
    try:
        return _validator().validate_python(tree)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise RecordingError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


@cache
def _validator() -> TypeAdapter[Document]:
    return TypeAdapter(Document)


def _check_numbers(document: Document) -> None:
    standings = document.standings.values()
    classes, reservations = document.classes.values(), document.reservations or ()
    priorities = [number for each in standings for number in (each.priority, each.factor)]
    priorities += [
        usage * each.factor
        for c in classes
        for name, usage in c.usage.items()
        if (each := document.standings.get(name))
    ]
    _require(all(0 < each < math.inf for each in priorities), "standings: a priority is not a positive number")
    carries = [*document.carries, *(carry for each in classes for carry in each.carries)]
    ratios = [each.weight for each in document.in_flight] + [each.owed for each in carries]
    _require(all(below > 0 and abs(above) < below << 1000 for above, below in ratios), "an amount is out of range")
    sizes = [size for each in document.in_flight for size in (each.leaves or {}).values()]
    sizes += [size for piece in document.observations.pieces for size in (piece.asked, piece.got)]
    sizes += [size for each in reservations for size in (*each.needs.values(), each.idle_cpus)]
    sizes += [seconds for _, seconds in document.run_times]
    _require(all(0 <= size < _LARGEST for size in sizes), "a size is out of range")
    whole_numbers = {
        "now": [document.now],
        "standings": [bound or 0 for each in standings for bound in (each.floor, each.ceiling)],
        "in_flight": [each.weight[0] // each.weight[1] for each in document.in_flight],
        "back_offs": [each.until for each in document.back_offs],
        "passed_over": [n for each in (document.passed_over, *(c.passed_over for c in classes)) for _, n in each],
        "reservations": [number for each in reservations for number in (each.since, each.moves)],
        "claim_ids": [count for _, count in document.claim_ids or ()],
        "requests": [each.count - 1 for each in document.requests],
    }
    for name, numbers in whole_numbers.items():
        _require(all(0 <= number < _LARGEST for number in numbers), f"{name}: a number is out of range")


def _ads(stored: Sequence[StoredAd], name: str, most_attributes: int) -> list[Ad]:
    """Sizes are added up first: a short file can describe very many large ads."""
    sizes: list[int] = []
    for position, each in enumerate(stored):
        _require(each.like is None or 0 <= each.like < position, f"{name}.{position}.like: it names no earlier ad")
        sizes.append(len(each.attributes) if each.like is None else sizes[each.like])
    _require(sum(sizes) <= most_attributes, f"its ads have more than {MOST_ATTRIBUTES} attributes in all")
    ads: list[Ad] = []
    for position, each in enumerate(stored):
        ads.append(Ad(each.attributes) if each.like is None else ads[each.like].updated(each.attributes))
        _require(len(ads[-1].names) == sizes[position], f"{name}.{position}: it has more attributes than its `like`")
    return ads


def _carries(stored: Sequence[StoredCarry]) -> dict[Party, Carry]:
    return {each.party: Carry(_amount(each.owed), each.updated) for each in stored}


def _amount(ratio: Ratio) -> Amount:
    return simplest(Fraction(*ratio))


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise RecordingError(problem)
