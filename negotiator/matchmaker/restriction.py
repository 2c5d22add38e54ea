"""Writes a match's bound and lease as attributes of its slot ad, in the one form that a stock schedd obeys.

Each time a schedd looks for a job for a claim or for leftovers, it evaluates RestrictToAuthenticatedIdentity on that
slot's ad. Where that is true, it takes only jobs whose owner is the slot's AuthenticatedIdentity, which is nobody's.
The schedd keeps both attributes, as expressions, when it replaces the rest of our ad with the startd's.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.plan import CLAIMS, Bound, Match
from negotiator.planning.values.slots import Slot
from protocol.ad import Ad, literal

_AS_SENT = "NegotiatorAsSent"
"""Lost with our ad. Until then the schedd may pick another job, if the one that the match names is gone.

A claim that replaces another keeps our ad, so the cutoff ends that freedom too.
"""
_NO_IDENTITY = "unauthenticated@unmapped"


class Terms(NamedTuple):
    """Times are by the schedd's clock."""

    lease_end: int | None
    """No job starts on a reused claim from then on."""
    cutoff: int
    """No leftovers are taken from then on, so that the slot's next match meets no rival."""


def restriction(match: Match, terms: Terms) -> dict[str, str]:
    """The attributes to set in the slot ad that is sent."""
    if not match.is_restricted:
        return {}
    slot, closed = match.slot, []
    if match.is_single:
        closed.append("PartitionableSlot =!= true" if match.bound else "true")
    elif terms.lease_end is not None:
        closed.append(f"time() >= {terms.lease_end}")
    if slot.partitionable:
        full = (
            f"time() >= {terms.cutoff} || {_is_full(match.bound, slot, len(match.grants))}" if match.bound else "true"
        )
        closed.append(f"(PartitionableSlot =?= true && ({full}))")
    if not closed:
        return {}
    is_in_force = f"{_AS_SENT} =!= true || time() >= {terms.cutoff}"
    attributes = {
        _AS_SENT: "true",
        "RestrictToAuthenticatedIdentity": f"({is_in_force}) && ({' || '.join(closed)})",
        "AuthenticatedIdentity": literal(_nobodys_identity(slot.ad, match.request.ad)),
    }
    if match.widest and not has_own_sizes(slot):
        fits = (f"(TARGET.Request{name} > {amount}) =!= true" for name, amount in match.widest.items())
        attributes["Requirements"] = " && ".join([f"({slot.ad.text('Requirements')})", *fits])
    if match.grants[0].placement.is_backfill:
        # If the named job is gone, the schedd must pick one with the same bound.
        requirements = attributes.get("Requirements") or slot.ad.text("Requirements")
        attributes["Requirements"] = f"({requirements}) && TARGET.AutoClusterId =?= {match.request.kind.autocluster}"
    return attributes


def has_own_sizes(slot: Slot) -> bool:
    """With a consumption policy, what a job asks for says nothing of what it takes."""
    return "ConsumptionCpus" in slot.ad


def _is_full(bound: Bound, slot: Slot, claims: int) -> str:
    """Undefined counts as full."""
    floor = f"(Cpus <= {bound.cpus_left}) =!= false"
    if bound.most is None:
        return " || ".join([floor, *(_has_new_children(slot.ad, claims) if bound.is_counted else ())])
    children, since = slot.ad.integer("NumDynamicSlots"), slot.ad.integer("MyCurrentTime")
    if children is None or since is None or "ChildEnteredCurrentState" not in slot.ad:
        return "true"
    # Dynamic slots that end meanwhile would upset any count over the whole slot, so each new one is counted by itself.
    most_children = children + max(claims, int(bound.most.get("cpus", 0)) + 1)
    is_old = _old_child_test(slot.ad, since)
    is_new = [f"NumDynamicSlots > {at} && ({is_old(at)}) =!= true" for at in range(most_children)]
    tests = [floor, f"NumDynamicSlots >= {most_children}"]
    for name, most in bound.most.items():
        amounts = ("1" if name == CLAIMS else f"Child{name}[{at}]" for at in range(most_children))
        terms = ",".join(f"{new} ? {amount} : 0" for new, amount in zip(is_new, amounts, strict=True))
        tests.append(f"(sum({{{terms}}}) > {most}) =!= false")
    return " || ".join(tests)


def _has_new_children(slot: Ad, count: int) -> Iterator[str]:
    """Strikes out the times of the children that this ad has, and counts the rest.

    Each claim keeps a copy, so this is one short string where the exact form has a term for each child.
    """
    if isinstance(times := evaluate("ChildEnteredCurrentState", slot), list) and times:
        old = literal("|".join(sorted({str(time) for time in times if isinstance(time, int)})))
        yield f'(size(split(replaceAll({old}, join(" ", ChildEnteredCurrentState), " "))) >= {count}) =?= true'


def _old_child_test(slot: Ad, since: int) -> Callable[[int], str]:
    """Whether the child at an index was already in this ad. Times are whole seconds, so the newest need their names."""
    names, times = evaluate("ChildName", slot), evaluate("ChildEnteredCurrentState", slot)
    children = zip(names, times, strict=False) if isinstance(names, list) and isinstance(times, list) else ()
    newest = [name for name, time in children if time == since]

    def test(at: int) -> str:
        allowance = f" + int(member(ChildName[{at}], {literal(newest)}))" if newest else ""
        return f"ChildEnteredCurrentState[{at}] < {since}{allowance}"

    return test


def _nobodys_identity(slot: Ad, job: Ad) -> str:
    """The slot's own, so that START_VANILLA_UNIVERSE and job_machine_attrs still see it.

    Where daemons run as the job's owner, its letter case is swapped: `==` ignores case, and the schedd does not.
    """
    identity = slot.string("AuthenticatedIdentity") or _NO_IDENTITY
    return identity.swapcase() if identity.partition("@")[0] == job.string("Owner") else identity
