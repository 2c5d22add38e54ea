"""Planning a recording again, as it was and under changed knobs, and what differs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from negotiator.config.config import Config, ConfigError
from negotiator.config.policy import policy_from
from negotiator.insight.causes import binding, cause_of
from negotiator.insight.recording.format import Document, Match, Outcome, Waiting
from negotiator.insight.recording.knobs import changed_policy
from negotiator.insight.recording.reader import Recording, RecordingError
from negotiator.matching.language import dialect
from negotiator.matching.language.external import external_references
from negotiator.planning import planner
from negotiator.planning.values.plan import Plan, Rejection
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import is_candidate, is_projected
from negotiator.planning.values.supplied import SUPPLIED


@dataclass(frozen=True)
class Change:
    knob: str
    recorded: str | None
    value: str


@dataclass(frozen=True)
class Result:
    """What one submitter got."""

    entitlement: float = 0.0
    matches: int = 0
    granted: float = 0.0
    binding: str | None = None


@dataclass(frozen=True)
class Comparison:
    submitter: str
    before: Result
    after: Result


@dataclass(frozen=True)
class Replay:
    time: int
    changes: list[Change]
    reproduces_live_plan: bool | None
    """Whether the recorded knobs give the plan that the daemon made; None if no daemon of ours made one."""
    matches: list[Match]
    waiting: list[Waiting]
    gained: list[Match]
    lost: list[Match]
    submitters: list[Comparison]
    warnings: list[str]


def replay(recording: Recording, changes: Mapping[str, str]) -> Replay:
    """`gained` and `lost` are against the recorded knobs; if none is changed, against the live plan."""
    document = recording.document
    recorded = ({"NEGOTIATOR_RESERVATIONS": "false"} if document.reservations is None else {}) | document.knobs
    knobs = Config(recorded)
    try:
        old = policy_from(knobs)
    except ConfigError as error:
        raise RecordingError(f"knobs: {error}") from None
    new = changed_policy(recorded, changes)
    before = _plan(recording, old)
    after = _plan(recording, new) if changes else before
    unchanged, outcome = Outcome.of(before), Outcome.of(after)
    baseline = unchanged if changes else document.live or unchanged
    had, has = Counter(map(_placement, baseline.matches)), Counter(map(_placement, outcome.matches))
    earlier, later = _results(before), _results(after)
    return Replay(
        time=document.now,
        changes=[Change(knob, knobs.text(knob), value) for knob, value in changes.items()],
        reproduces_live_plan=None if document.live is None else _agree(unchanged, document),
        matches=outcome.matches,
        waiting=outcome.waiting,
        gained=list(_among(outcome.matches, has - had)),
        lost=list(_among(baseline.matches, had - has)),
        submitters=[Comparison(name, earlier[name], later[name]) for name in sorted({*earlier, *later})],
        warnings=list(_warnings(recording, old, new, after)),
    )


def _plan(recording: Recording, policy: Policy) -> Plan:
    dialect.use(policy.dialect)  # SLOT_WEIGHT is evaluated before the plan.
    snapshot = recording.snapshot(policy.weighing)
    return planner.plan(snapshot, policy, has_time_for=lambda request: request not in recording.late)


def _agree(outcome: Outcome, document: Document) -> bool:
    """Before matches had leases, grants were handed over by other rules. There, only who got how much is compared."""
    if document.claim_ids is not None or document.live is None:
        return outcome == document.live
    replayed, live = (
        Counter(replace(each, handover="", slot="") for each in one.matches) for one in (outcome, document.live)
    )
    left, left_live = ([replace(each, kind="", reason="") for each in one.waiting] for one in (outcome, document.live))
    return replayed == live and left == left_live


def _placement(match: Match) -> tuple[str, ...]:
    return match.submitter, match.schedd, match.job, match.slot


def _among(matches: list[Match], wanted: Counter[tuple[str, ...]]) -> Iterator[Match]:
    for match in matches:
        if wanted[_placement(match)]:
            wanted[_placement(match)] -= 1
            yield match


def _results(plan: Plan) -> dict[str, Result]:
    matches = Counter(grant.request.submitter for grant in plan.grants)
    rejections: dict[str, list[Rejection]] = defaultdict(list)
    for rejection in plan.rejections:
        rejections[rejection.request.submitter].append(rejection)
    results: dict[str, Result] = defaultdict(Result)
    for (kind, name), share in plan.shares.items():
        if kind == "submitter":
            bound = binding(rejections[name])
            brief = cause_of(bound.reason).brief if bound else None
            results[name] = Result(float(share.entitlement), matches[name], float(share.granted), brief)
    return results


def _warnings(recording: Recording, old: Policy, new: Policy, plan: Plan) -> Iterator[str]:
    """Changes for which the recording may lack what the daemon would have fetched, or that can have no effect."""
    slots = recording.snapshot(new.weighing).slots if new.preemption != old.preemption else ()
    if count := sum(
        is_projected(slot.ad) and is_candidate(slot, new) and not is_candidate(slot, old) for slot in slots
    ):
        yield f"{count} claimed slots could not be preempted then, and their recorded ads are too brief to be matched"
    for limit, size in new.capacities.named.items():
        if size != old.capacities.named.get(limit) and limit not in plan.limits_in_use:
            yield f"no recorded job holds or asks for the limit {limit}"
    if read := {name for text in _expressions(new) - _expressions(old) for name in external_references(text)}:
        ads = [*recording.slot_ads, *(request.ad for request in recording.without_slots.requests)]
        for name in sorted(read):
            if name.lower() not in SUPPLIED and not any(name in ad for ad in ads):
                yield f"no recorded slot or request has {name}; a schedd sends only what the policy in force reads"


def _expressions(policy: Policy) -> set[str]:
    weighing = policy.weighing
    optional = policy.pool_size_constraint, weighing.class_expression
    return {*policy.slot_expressions, weighing.expression, *weighing.by_class.values(), *filter(None, optional)}
