"""Writing a recording, an ad at a time, with nothing in it that opens a claim or a session."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import lru_cache

from negotiator.insight.recording.format import (
    FORMAT,
    VERSION,
    Document,
    Outcome,
    StoredAd,
    StoredCarry,
    StoredClass,
    StoredInFlight,
    StoredRequest,
)
from negotiator.planning.values.plan import Plan
from negotiator.planning.values.reasons import OutOfTime
from negotiator.planning.values.snapshot import Snapshot
from negotiator.shares.carries import Carry
from negotiator.shares.entitlements import Party
from protocol.ad import Ad
from protocol.private import is_private

_SECRET = re.compile(r">#[0-9]+#[0-9]+|#\[Encryption=|\beyJ[\w-]{8,999}\.eyJ")
"""The start of a claim id, even of one cut short for logs; a session's key; a token."""


def write(snapshot: Snapshot, knobs: Mapping[str, str], live: Plan | None) -> Iterator[str]:
    """The document in short pieces, so that no step holds much memory, or the interpreter for long."""
    head = asdict(_head(snapshot, knobs, live))
    del head["requests"], head["slots"], head["live"]
    yield "{\n"
    yield from (f'"{name}": {json.dumps(value)},\n' for name, value in head.items())
    late = {each.request for each in live.rejections if isinstance(each.reason, OutOfTime)} if live else set()
    requests = (
        StoredRequest(ad.like, ad.attributes, request.queue, request.position, request.count, request in late)
        for request, ad in zip(snapshot.requests, _stored(each.ad for each in snapshot.requests), strict=True)
    )
    yield from _array("requests", requests, then=",\n")
    yield from _array("slots", _stored(slot.ad for slot in snapshot.slots), then=",\n")
    if live:
        outcome = Outcome.of(live)
        yield '"live": {\n'
        yield from _array("matches", outcome.matches, then=",\n")
        yield from _array("waiting", outcome.waiting, then="}\n}\n")
    else:
        yield '"live": null\n}\n'


def _head(snapshot: Snapshot, knobs: Mapping[str, str], live: Plan | None) -> Document:
    return Document(
        format=FORMAT,
        version=VERSION,
        source="negotiator" if live else "pool",
        now=snapshot.now,
        knobs=dict(knobs),
        standings=dict(snapshot.standings),
        unavailable=sorted(snapshot.unavailable),
        in_flight=[
            StoredInFlight(
                each.slot,
                each.claim.submitter,
                each.claim.weight.as_integer_ratio(),
                each.claim.limits,
                each.victims,
                each.acknowledged,
                None if each.leaves is None else dict(each.leaves),
                each.schedd,
            )
            for each in snapshot.in_flight
        ],
        back_offs=list(snapshot.back_offs),
        carries=_stored_carries(snapshot.carries),
        passed_over=sorted(snapshot.passed_over.items()),
        overdue=sorted(snapshot.overdue),
        claim_ids=sorted(snapshot.claim_ids.items()),
        single_job_limits=sorted(snapshot.single_job_limits),
        observations=snapshot.observations,
        classes={
            name: StoredClass(dict(each.usage), _stored_carries(each.carries), sorted(each.passed_over.items()))
            for name, each in sorted(snapshot.classes.items())
        },
        reservations=list(snapshot.reservations),
        unreservable=sorted(snapshot.unreservable),
        run_times=sorted(snapshot.run_times.items()),
        requests=[],
        slots=[],
        live=None,
    )


def _stored_carries(carries: Mapping[Party, Carry]) -> list[StoredCarry]:
    return [StoredCarry(party, carry.owed.as_integer_ratio(), carry.updated) for party, carry in carries.items()]


def _array(name: str, items: Iterable[object], then: str) -> Iterator[str]:
    yield f'"{name}": ['
    for position, item in enumerate(items):
        yield f"{',' if position else ''}\n{json.dumps(vars(item))}"
    yield f"\n]{then}"


def _stored(ads: Iterable[Ad]) -> Iterator[StoredAd]:
    """Each ad as its differences from the last one that has the same attributes."""
    latest: dict[tuple[str, ...], tuple[int | None, tuple[str | None, ...]]] = {}
    for position, ad in enumerate(ads):
        like, before = latest.get(ad.names) or (None, (None,) * len(ad.names))
        changed = ((name, ad.texts[at]) for name, at in _public(ad.names) if ad.texts[at] != before[at])
        yield StoredAd(like, {name: "undefined" if _SECRET.search(text) else text for name, text in changed})
        latest[ad.names] = position, ad.texts


@lru_cache(maxsize=256)
def _public(names: tuple[str, ...]) -> list[tuple[str, int]]:
    """The attributes that may be recorded, with their positions. Of two equal names the later counts."""
    positions = {name.lower(): at for at, name in enumerate(names)}
    return [(names[at], at) for name, at in positions.items() if not is_private(name) and "claimid" not in name]
