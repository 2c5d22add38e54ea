"""The ads that go out with a match or a rejection."""

import re
from collections.abc import Iterator, Mapping, Sequence

from negotiator.matchmaker.restriction import Terms, restriction
from negotiator.planning.values.plan import Grant, Match, Rejection
from negotiator.planning.values.reasons import LimitHeld, LimitReached
from negotiator.planning.values.snapshot import JobId
from protocol.ad import Ad, literal
from protocol.layout import Layout

_OF_THE_LAST_CLAIM = ("MatchedConcurrencyLimits", "ConcurrencyLimits")
"""Left in the ad of a claimed slot, these would make the schedd look for a job with the victim's limits."""
_PASSED_ON = {
    "SubmitterGroup": "RemoteGroup",
    "SubmitterNegotiatingGroup": "RemoteNegotiatingGroup",
    "SubmitterAutoregroup": "RemoteAutoregroup",
}
_REJECTION = Layout(("AutoClusterId", "JobId", "Reason"))
_SLOT_NAME = re.compile(r"([^0-9@]*)[0-9][^@]*(@.*)", re.DOTALL)


def match_ad(match: Match, terms: Terms, job: JobId, match_expressions: Mapping[str, str]) -> Ad:
    grant = match.grants[0]
    added = {**match_expressions, "_condor_RESOURCE_CLUSTER": str(job.cluster), "_condor_RESOURCE_PROC": str(job.proc)}
    added.update((remote, text) for own, remote in _PASSED_ON.items() if (text := grant.job.text(own)))
    if grant.claim.limits:
        added["MatchedConcurrencyLimits"] = literal(grant.claim.limits)
    return match.slot.ad.without(_OF_THE_LAST_CLAIM).updated(added | restriction(match, terms))


def rejection_ad(rejection: Rejection, job: JobId, text: str) -> Ad | None:
    """None for a schedd that cannot read one."""
    request = rejection.request
    if (request.ad.integer("WantMatchDiagnostics") or 0) < 3:
        return None
    ad = Ad.with_layout(_REJECTION, (str(request.kind.autocluster), f'"{job}"', literal(text)))
    if isinstance(rejection.reason, (LimitReached, LimitHeld)):
        return ad.updated({"ConcurrencyLimits": literal(rejection.reason.limit)})
    return ad


def wake_up_ads(grants: Sequence[Grant], now: int) -> Iterator[Ad]:
    """What to merge into one offline slot's ad, and its machine's first, so that condor_rooster wakes the machine."""
    slot = grants[0].slot
    name, address = slot.key
    requests = list(dict.fromkeys(grant.request for grant in grants))
    records = (
        f"[ Scheduler = {literal(each.queue.address)}; "
        f"AutoclusterID = {each.kind.autocluster}; RequestCount = {each.count} ]"
        for each in requests
    )
    yield Ad.of(
        Name=name,
        StartdIpAddr=address,
        MachineLastMatchTime=now,
        MachineMatchCount=sum(each.count for each in requests),
    ).updated({"OfflineMatches": "{ " + ",".join(records) + " }"})
    found, number = _SLOT_NAME.fullmatch(name), slot.ad.integer("SlotID")
    first = slot.ad.string("OfflinePrimarySlotName") or (found and f"{found[1]}1{found[2]}")
    if first and number is not None:
        yield Ad.of({f"slot{number}_MachineLastMatchTime": now}, Name=first, StartdIpAddr=address)
