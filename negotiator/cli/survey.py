"""A snapshot of a pool that runs any negotiator, from queries that need READ and change nothing."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from negotiator.accounting.ledger import Ledger
from negotiator.cli.pool_client import Daemon, PoolClient, query_for
from negotiator.config.accounting import rules_from
from negotiator.config.config import Config
from negotiator.config.fallbacks import read_with_fallbacks
from negotiator.config.knobs import DEFAULTS
from negotiator.config.map_files import with_map_files
from negotiator.config.policy import policy_from
from negotiator.daemon.cycle.collector.submitters import Submitter, read_submitters
from negotiator.daemon.cycle.schedds.significant import significant_attributes
from negotiator.daemon.cycle.settings import settings_from
from negotiator.insight.jobs import ACCOUNT_ATTRIBUTES, IS_MATCHED_SINGLY, account_of
from negotiator.insight.recording.format import MOST_ADS
from negotiator.lab.progress import Progress
from negotiator.matching.language.external import Formulas
from negotiator.matchmaker.matchmaker import Matchmaker, Patience
from negotiator.planning.values.policy import Policy
from negotiator.planning.values.slots import read_slot
from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES, Queue, Request, Snapshot
from protocol.ad import Ad
from protocol.address import Address
from protocol.collector import Collectors
from protocol.commands import Command
from protocol.errors import ProtocolError

_NAMED_KNOB = re.compile(
    r"(.*\.)?(GROUP_.*|SLOT_WEIGHT)|.*_LIMIT|CONCURRENCY_LIMIT_DEFAULT_.*|CLASSAD_USER_MAP.*", re.IGNORECASE
)
_IDS = ("ClusterId", "ProcId")
_ALWAYS_SIGNIFICANT = ("Requirements", "Rank", "ConcurrencyLimits", "WantPslotPreemption", *PRIORITY_ATTRIBUTES)


class Survey(NamedTuple):
    snapshot: Snapshot
    config: Config
    failures: list[str]
    """One for each schedd that did not answer, whose jobs are missing."""


async def survey(pool_client: PoolClient, negotiator_name: str | None, tell: Progress) -> Survey:
    negotiator = await pool_client.negotiator(negotiator_name)
    tell("Reading the negotiator's knobs and priorities")
    config, _ = read_with_fallbacks(await _configuration(pool_client, negotiator), _checked)
    config = with_map_files(config, lambda warning: tell(warning.text))
    policy, settings = policy_from(config), settings_from(config)
    ledger = await _ledger(pool_client, negotiator, config, policy)
    tell("Reading the slots")
    ads = await pool_client.ads(Command.QUERY_STARTD_ADS, "Machine", settings.slot_constraint)
    slots = list({slot.key: slot for slot in (read_slot(ad, policy.weighing) for ad in ads) if slot.key.name}.values())
    tell("Reading the idle jobs")
    ads = await pool_client.ads(Command.QUERY_SUBMITTOR_ADS, "Submitter", settings.submitter_constraint)
    submitters = [each for each in read_submitters(ads, settings) if each.idle_jobs]
    attributes = [*significant_attributes(slots, policy, settings, Formulas()).split(","), *_ALWAYS_SIGNIFICANT]
    jobs, failures = await _idle_jobs(pool_client, submitters, settings.job_constraint, attributes)
    requests = [request for queue, each in jobs.items() for request in _runs(queue, each)]
    matchmaker, now = Matchmaker(ledger), int(time.time())
    matchmaker.observe(slots, renewed=(), now=now, patience=Patience(), weighing=policy.weighing)
    return Survey(matchmaker.snapshot(requests, claim_ids={}, now=now), config, failures)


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


async def _ledger(pool_client: PoolClient, negotiator: Daemon, config: Config, policy: Policy) -> Ledger:
    ledger = Ledger(rules_from(config, policy.groups))
    accountant = Collectors(pool_client.client, [Address.parse(negotiator.address)], pool_client.timeout)
    for ad in await accountant.query(Command.QUERY_ACCOUNTING_ADS, query_for("Accounting")):
        if (name := ad.string("Name")) and (factor := ad.number("PriorityFactor")):
            bounds = {bound: value for bound in ("Floor", "Ceiling") if (value := ad.integer(bound)) is not None}
            ledger.assign(name, PriorityFactor=factor, Priority=(ad.number("Priority") or 0) / factor, **bounds)
    return ledger


async def _idle_jobs(
    pool_client: PoolClient, submitters: Sequence[Submitter], constraint: str | None, attributes: Sequence[str]
) -> tuple[dict[Queue, list[Ad]], list[str]]:
    """A schedd adds the attributes that those asked for refer to."""
    queues = {(each.queue.address, each.owner.rpartition("@")[0]): each.queue for each in submitters}
    addresses = sorted({address for address, _ in queues})
    wanted = f"{IS_MATCHED_SINGLY} && ({constraint or 'true'})"
    answers = await pool_client.jobs(addresses, wanted, [*_IDS, *ACCOUNT_ATTRIBUTES, *attributes], MOST_ADS)
    jobs: dict[Queue, list[Ad]] = defaultdict(list)
    for address, answer in zip(addresses, answers, strict=True):
        for job in [] if isinstance(answer, ProtocolError) else answer:
            if queue := queues.get((address, account_of(job))):
                jobs[queue].append(job)
    return jobs, [str(answer) for answer in answers if isinstance(answer, ProtocolError)]


def _runs(queue: Queue, jobs: Sequence[Ad]) -> Iterator[Request]:
    """As a schedd would offer them: in its order, with like neighbours counted as one request."""
    singles = sorted((Request.read(queue, 0, job) for job in jobs), key=lambda each: each.order)
    kinds: dict[frozenset[tuple[str, str]], int] = {}

    def kind_of(single: Request) -> int:
        return kinds.setdefault(frozenset(single.ad.without(_IDS).items()), len(kinds))

    for position, (kind, run) in enumerate(groupby(singles, kind_of)):
        first, *others = run
        numbered = first.ad.updated(Ad.of(AutoClusterId=kind, _condor_RESOURCE_COUNT=1 + len(others)))
        yield Request.read(queue, position, numbered)
