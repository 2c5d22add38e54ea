"""A snapshot of a pool that runs any negotiator, from queries that need READ and change nothing."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from negotiator.accounting.ledger import Ledger
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.fallbacks import read_with_fallbacks
from negotiator.config.knobs import DEFAULTS
from negotiator.config.map_files import with_map_files
from negotiator.config.policy import policy_from
from negotiator.daemon.cycle.collector.submitters import Submitter, read_submitters
from negotiator.daemon.cycle.schedds.significant import significant_attributes
from negotiator.daemon.cycle.settings import settings_from
from negotiator.insight.errors import Unavailable
from negotiator.insight.jobs import ACCOUNT_ATTRIBUTES, IDLE, IS_MATCHED_SINGLY, account_of
from negotiator.insight.recording.format import MOST_ADS
from negotiator.lab.progress import Progress
from negotiator.matching.language import dialect
from negotiator.matching.language.external import Formulas
from negotiator.matchmaker.matchmaker import Matchmaker, Patience
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import read_slot
from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES, Queue, Request, Snapshot
from negotiator.shares.groups import GroupTree
from negotiator.survey.client import Daemon, PoolClient, query_for
from protocol.ad import Ad
from protocol.address import Address
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import ProtocolError
from protocol.lines import forget_lines

_NAMED_KNOB = re.compile(
    r"(.*\.)?(GROUP_.*|SLOT_WEIGHT)|.*_LIMIT|CONCURRENCY_LIMIT_DEFAULT_.*|CLASSAD_USER_MAP.*", re.IGNORECASE
)
_OF_ONE_JOB = ("ClusterId", "ProcId", "JobStatus", "EnteredCurrentStatus", "JobCurrentStartDate", "RemoteHost")
_PRIORITIES_SECONDS, _CONFIG_SECONDS = 60, 600
_SCHEDD_DUTY, _SECONDS_PER_JOB = 0.005, 0.0001
"""The part of a schedd's time that job queries may take, and the most that one job is taken to cost it."""
_ALWAYS_SIGNIFICANT = ("Requirements", "Rank", "ConcurrencyLimits", "WantPslotPreemption", *PRIORITY_ATTRIBUTES)


class Survey(NamedTuple):
    snapshot: Snapshot
    config: Config
    policy: Policy
    failures: list[str]
    """One for each schedd that did not answer, whose jobs are missing."""
    fresh: set[Queue]
    """The queues that were read just now. The others are as an earlier survey found them."""
    started: list[Request]
    """The jobs that have started since the survey before, one to a request."""


class _Reading(NamedTuple):
    """Of one schedd."""

    requests: list[Request]
    time: int
    not_before: float


class Surveyor:
    """Takes one snapshot after another. It asks a daemon no more often than the negotiator's own budgets would."""

    def __init__(self, pool_client: PoolClient, negotiator_name: str | None, tell: Progress) -> None:
        self._client, self._name, self._tell = pool_client, negotiator_name, tell
        self.negotiator: Daemon | None = None
        self.matchmaker = Matchmaker(Ledger(rules_from(Config({}), GroupTree())))
        self._config, self._formulas = Config({}), Formulas()
        self._policy, self._settings = policy_from(self._config), settings_from(self._config)
        self._config_due = self._priorities_due = -math.inf
        self._last = int(time.time())
        self._readings: dict[str, _Reading] = {}

    async def survey(self) -> Survey:
        """Raises ProtocolError or Unavailable if the collector does not answer, or the negotiator never has."""
        try:
            await self._ask_negotiator()
        except (ProtocolError, Unavailable):
            if self.negotiator is None:
                raise
        policy, settings = self._policy, self._settings
        dialect.use(policy.dialect)
        self._tell("Reading the slots")
        ads = await self._client.ads(Command.QUERY_STARTD_ADS, "Machine", settings.slot_constraint)
        slots = list(
            {slot.key: slot for slot in (read_slot(ad, policy.weighing) for ad in ads) if slot.key.name}.values()
        )
        self._tell("Reading the idle jobs")
        ads = await self._client.ads(Command.QUERY_SUBMITTOR_ADS, "Submitter", settings.submitter_constraint)
        attributes = [*significant_attributes(slots, policy, settings, self._formulas).split(","), *_ALWAYS_SIGNIFICANT]
        started, fresh, failures = await self._read_jobs(read_submitters(ads, settings), attributes)
        forget_lines()
        requests, now = [each for reading in self._readings.values() for each in reading.requests], int(time.time())
        ledger, elapsed, self._last = self.matchmaker.ledger, now - self._last, now
        ledger.class_usage.decay(elapsed, ledger.rules.half_life, now)
        self.matchmaker.observe(slots, renewed=(), now=now, patience=Patience(), weighing=policy.weighing)
        return Survey(self.matchmaker.snapshot(requests, {}, now), self._config, policy, failures, fresh, started)

    async def _ask_negotiator(self) -> None:
        if time.monotonic() < self._priorities_due:
            return
        self._priorities_due = time.monotonic() + _PRIORITIES_SECONDS
        negotiator = await self._client.negotiator(self._name)
        self._tell("Reading the negotiator's knobs and priorities")
        if time.monotonic() >= self._config_due:
            config, _ = read_with_fallbacks(await _configuration(self._client, negotiator), _checked)
            self._config = with_map_files(config, lambda warning: self._tell(warning.text))
            self._policy, self._settings = policy_from(self._config), settings_from(self._config)
            self.matchmaker.ledger.reconfigure(rules_from(self._config, self._policy.groups))
            self._config_due = time.monotonic() + _CONFIG_SECONDS
        await _read_priorities(self._client, negotiator, self.matchmaker.ledger)
        self.negotiator = negotiator

    async def _read_jobs(
        self, submitters: Sequence[Submitter], attributes: Sequence[str]
    ) -> tuple[list[Request], set[Queue], list[str]]:
        """A schedd adds the attributes that those asked for refer to."""
        queues = {(each.queue.address, each.owner.rpartition("@")[0]): each.queue for each in submitters}
        addresses = sorted({each.queue.address for each in submitters if each.idle_jobs})
        self._readings = {address: self._readings[address] for address in addresses if address in self._readings}
        due = [at for at in addresses if at not in self._readings or time.monotonic() >= self._readings[at].not_before]
        since = min((self._readings[at].time for at in due if at in self._readings), default=None)
        wanted = f"({IS_MATCHED_SINGLY} && ({self._settings.job_constraint or 'true'}))"
        wanted += f" || (JobStatus == 2 && JobCurrentStartDate >= {since})" if since else ""
        began, now = time.monotonic(), int(time.time())
        answers = await self._client.jobs(due, wanted, [*_OF_ONE_JOB, *ACCOUNT_ATTRIBUTES, *attributes], MOST_ADS)
        seconds, started, fresh = time.monotonic() - began, [], set[Queue]()
        for address, answer in zip(due, answers, strict=True):
            earlier = self._readings.pop(address, None)
            if isinstance(answer, ProtocolError):
                continue
            idle: dict[Queue, list[Ad]] = defaultdict(list)
            for job in answer:
                if (queue := queues.get((address, account_of(job)))) and job.integer("JobStatus") == IDLE:
                    idle[queue].append(job)
                elif queue and earlier and earlier.time <= (job.integer("JobCurrentStartDate") or 0) < now:
                    started.append(Request.read(queue, 0, job))
            requests = [request for queue, jobs in idle.items() for request in _runs(queue, jobs)]
            rest = min(seconds, _SECONDS_PER_JOB * len(answer)) / _SCHEDD_DUTY
            self._readings[address] = _Reading(requests, now, began + rest)
            fresh.update(idle)
        return started, fresh, [str(answer) for answer in answers if isinstance(answer, ProtocolError)]


def _checked(config: Config) -> Config:
    rules_from(config, policy_from(config).groups)
    settings_from(config)
    return config


async def _configuration(pool_client: PoolClient, negotiator: Daemon) -> Config:
    """The knobs in force in the running negotiator, which this host's files need not share."""

    async def ask(question: str) -> list[str]:
        with await pool_client.client.connect(
            negotiator.address, Command.DC_CONFIG_VAL, timeout=pool_client.timeout
        ) as stream:
            await stream.send(question)
            reply = await stream.receive()
        strings = [reply.string()]
        while reply.remaining:
            strings.append(reply.string())
        return strings

    names = {re.sub(r"(?i)^NEGOTIATOR\.", "", name) for name in await ask("?names:.")}
    wanted = sorted(name for name in names if name.upper() in DEFAULTS or _NAMED_KNOB.fullmatch(name))
    return Config({name: (await ask(name))[0] for name in wanted})


async def _read_priorities(pool_client: PoolClient, negotiator: Daemon, ledger: Ledger) -> None:
    accountant = Collectors(pool_client.client, [Address.parse(negotiator.address)], pool_client.timeout)
    for ad in await accountant.query(Command.QUERY_ACCOUNTING_ADS, query_for("Accounting")):
        if (name := ad.string("Name")) and (factor := ad.number("PriorityFactor")):
            bounds = {bound: value for bound in ("Floor", "Ceiling") if (value := ad.integer(bound)) is not None}
            ledger.assign(name, PriorityFactor=factor, Priority=(ad.number("Priority") or 0) / factor, **bounds)


def _runs(queue: Queue, jobs: Sequence[Ad]) -> Iterator[Request]:
    """As a schedd would offer them: in its order, with like neighbours counted as one request."""
    singles = sorted((Request.read(queue, 0, job) for job in jobs), key=lambda each: each.order)
    kinds: dict[frozenset[tuple[str, str]], int] = {}

    def kind_of(single: Request) -> int:
        return kinds.setdefault(frozenset(single.ad.without(_OF_ONE_JOB).items()), len(kinds))

    for position, (kind, run) in enumerate(groupby(singles, kind_of)):
        first, *others = run
        numbered = first.ad.updated(Ad.of(AutoClusterId=kind, _condor_RESOURCE_COUNT=1 + len(others)))
        yield Request.read(queue, position, numbered)
