"""What a scenario's submitters are due and which caps bind them, worked out without asking any negotiator."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from negotiator.config.config import Config
from negotiator.config.policy import policy_from
from negotiator.lab.layout import MEMORY_PER_CPU
from negotiator.lab.scenarios.format import Account, Scenario
from negotiator.lab.scenarios.means import mean_held
from negotiator.lab.scenarios.timeline import Batch, Run, Timeline, peak
from negotiator.matching.single.evaluate import evaluate
from negotiator.planning.values.limits import units
from negotiator.shares.amounts import Amount, exact, shown
from negotiator.shares.entitlements import Party, ShareNode, entitlements, priority_weights
from negotiator.shares.groups import Group
from negotiator.shares.quotas import quotas
from protocol.ad import Ad


@dataclass(frozen=True, slots=True)
class BrokenCap:
    name: str
    cap: float
    peak: float


@dataclass(frozen=True, slots=True)
class CapUse:
    name: str
    cap: float
    peak: float
    mean: float

    @property
    def is_broken(self) -> bool:
        return self.peak > round(self.cap, 9)


class Fairness:
    """Shares are those of submitters with equal past usage and jobs that fit every slot."""

    def __init__(self, scenario: Scenario, config: Config) -> None:
        self._policy = policy = policy_from(config)
        self._accounts = {name: scenario.accounts.get(name, Account()) for name in scenario.submitters}
        self._members: dict[str, list[str]] = defaultdict(list)
        for name in self._accounts:
            self._members[policy.groups.group_of(name).name].append(name)
        one_core = Ad.of(Cpus=1, Memory=MEMORY_PER_CPU)
        self._core_weight = exact(evaluate(policy.weighing.expression, one_core, None)) or 1
        self._pool_size, self._kinds = Fraction(scenario.cores * self._core_weight), scenario.slots
        self._quotas = quotas(policy.groups, self._pool_size, policy.oversubscribe)
        default = float(config.fraction("DEFAULT_PRIO_FACTOR") or 1)
        factors = [account.factor or default for account in self._accounts.values()]
        self._weights = dict(zip(self._accounts, priority_weights(factors), strict=True))

    def groups_of(self, submitter: str) -> tuple[Group, ...]:
        """The submitter's group and its ancestors, without the root."""
        return self._policy.groups.lineage(self._policy.groups.group_of(submitter))[:-1]

    def entitled_cores(self, unfinished: Mapping[Batch, int]) -> dict[str, float]:
        """By submitter, given how many jobs of each batch run or wait."""
        root = self._claimant(self._policy.groups.root, self._demand(unfinished))
        due = entitlements(root, self._pool_size)
        return {name: float(due[Party("submitter", name)] / self._core_weight) for name in self._accounts}

    def caps(self, timeline: Timeline) -> list[CapUse]:
        """Each cap under which a job ran. Its peak counts from the last change of configuration."""
        holdings: dict[tuple[str, Amount], list[tuple[Run, float]]] = {}
        for run in timeline.runs:
            for name, cap, held in self._caps_on(run.batch, run.cpus):
                holdings.setdefault((name, cap), []).append((run, float(held)))
        return [
            CapUse(name, float(cap), peak(held, timeline.reconfigured), mean_held(held, timeline.window))
            for (name, cap), held in holdings.items()
        ]

    def why_never(self, batch: Batch) -> str | None:
        """If its jobs are too large for every slot, or for a cap."""
        step = batch.step
        memory = step.memory or 0
        if not any(
            k.cpus >= step.cpus and k.gpus >= step.gpus and (k.memory or k.cpus * MEMORY_PER_CPU) >= memory
            for k in self._kinds
        ):
            wishes = [
                f"{step.cpus} cores",
                f"{memory} MB of memory" * bool(memory),
                f"{step.gpus} GPUs" * bool(step.gpus),
            ]
            return f"no slot has {' and '.join(filter(None, wishes))}"
        too_small = (each for each in self._caps_on(batch, step.cpus) if each[2] > each[1])
        return next(
            (f"it needs {shown(held)} of the {name}, which is {shown(cap)}" for name, cap, held in too_small), None
        )

    def _caps_on(self, batch: Batch, cpus: int) -> Iterator[tuple[str, Amount, Amount]]:
        """The name and size of each cap, and how much of it one job holds. Quotas within a class are left out."""
        submitter, weight = batch.submitter, cpus * self._core_weight
        lineage = self.groups_of(submitter)
        for group in lineage:
            is_pool_wide = group.static_quota is not None or not self._policy.weighing.class_expression
            if is_pool_wide and not group.accept_surplus and not lineage[0].autoregroup:
                yield f"quota of {group.name}", self._quotas[group.name].subtree, weight
        if (ceiling := self._accounts[submitter].ceiling) is not None:
            yield f"ceiling of {submitter}", ceiling, weight
        for limit, amount in units(batch.step.limits).items():
            yield f"limit {limit}", self._policy.capacities.of(limit), amount

    def _demand(self, unfinished: Mapping[Batch, int]) -> dict[str, Amount]:
        """The weight that each submitter could use, with its share of each concurrency limit."""
        cores: dict[str, Amount] = defaultdict(int)
        free = self._limit_shares(unfinished)
        for batch, count in unfinished.items():
            needs = {(batch.submitter, limit): amount for limit, amount in units(batch.step.limits).items()}
            jobs: Amount = count
            for key, amount in needs.items():
                jobs = min(jobs, Fraction(free[key]) / amount)
            for key, amount in needs.items():
                free[key] -= jobs * amount
            cores[batch.submitter] += jobs * batch.step.cpus
        return {name: cores[name] * self._core_weight for name in self._accounts}

    def _limit_shares(self, unfinished: Mapping[Batch, int]) -> dict[tuple[str, str], Amount]:
        """By submitter and limit. Those who want a limit divide it by their priority factors."""
        wanted: dict[str, dict[str, Amount]] = defaultdict(lambda: defaultdict(int))
        for batch, jobs in unfinished.items():
            for limit, amount in units(batch.step.limits).items():
                capacity = self._policy.capacities.of(limit)
                wanted[limit][batch.submitter] += amount * min(jobs, math.floor(capacity / amount))
        shares: dict[tuple[str, str], Amount] = {}
        for limit, amounts in wanted.items():
            root = ShareNode(Party("group", limit), 1)
            for name, amount in amounts.items():
                root.adopt(ShareNode(Party("submitter", name), self._weights[name], wanted=amount))
            due = entitlements(root, self._policy.capacities.of(limit))
            shares |= {(name, limit): due[Party("submitter", name)] for name in amounts}
        return shares

    def _claimant(self, group: Group, demand: Mapping[str, Amount]) -> ShareNode:
        tree, quota = self._policy.groups, self._quotas[group.name]
        cap = None if group.accept_surplus or group.autoregroup else quota.subtree
        node = ShareNode(Party("group", group.name), quota.subtree, quota.subtree, cap)
        members = node.adopt(ShareNode(Party("members", group.name), quota.own, quota.own))
        for name in self._members[group.name]:
            party, account = Party("submitter", name), self._accounts[name]
            floor = account.floor or 0
            members.adopt(ShareNode(party, self._weights[name], cap=account.ceiling, floor=floor, wanted=demand[name]))
        for child in tree.children(group):
            node.adopt(self._claimant(child, demand))
        return node
