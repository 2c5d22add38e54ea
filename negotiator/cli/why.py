"""`negotiator why`: the cause that binds a job, a submitter or a group."""

import asyncio
from dataclasses import asdict
from typing import Annotated

import typer

from negotiator.cli.answers import print_tables
from negotiator.cli.terminal import (
    USUAL_TIMEOUT,
    JsonOption,
    NegotiatorOption,
    PoolOption,
    TimeoutOption,
    err,
    out,
    print_json,
    warn,
)
from negotiator.daemon.insight.job_search import find_job
from negotiator.daemon.insight.wire import encode_question
from negotiator.insight.answers import Explanation
from negotiator.insight.errors import Unknown
from negotiator.insight.jobs import Job, parse_job_id
from negotiator.insight.questions import AboutGroup, AboutSubmitter, Question
from negotiator.insight.tables import explanation_tables, headline, summary_lines
from negotiator.planning.values.snapshot import JobId
from negotiator.survey.client import Daemon, PoolClient
from protocol.commands import Command


def why(
    job: Annotated[str | None, typer.Argument(metavar="JOB_ID", help="Such as 12.3; 12 means 12.0.")] = None,
    submitter: Annotated[
        str | None, typer.Option("--submitter", "-submitter", metavar="NAME", help="With or without the domain.")
    ] = None,
    group: Annotated[str | None, typer.Option("--group", "-group", metavar="NAME", help="An accounting group.")] = None,
    schedd: Annotated[
        str | None,
        typer.Option(
            "--name", "-name", metavar="SCHEDD", help="The job's schedd. By default this host's, then any that has it."
        ),
    ] = None,
    pool: PoolOption = None,
    negotiator: NegotiatorOption = None,
    timeout: TimeoutOption = USUAL_TIMEOUT,
    as_json: JsonOption = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Add the tables: clauses, ranks, holders and shares.")
    ] = False,
) -> None:
    """Say why a job is idle or why it got its slot, or what holds back a submitter or a group.

    Exits with 0 on an answer, 1 if there is no such job, submitter or group, and 2 if the pool could not be asked.
    """
    question = _question(job, submitter, group, schedd)
    with err.status("Asking the negotiator"):
        explanation = asyncio.run(
            _explain(PoolClient(pool, timeout, warn), negotiator, question, may_be_local=not pool)
        )
    if as_json:
        return print_json(asdict(explanation))
    out.print(headline(explanation), style="bold", soft_wrap=True)
    for label, text in summary_lines(explanation):
        out.print(f"  {label + ':':<9}{text}", soft_wrap=True)
    return print_tables(explanation_tables(explanation) if verbose else [])


def _question(job: str | None, submitter: str | None, group: str | None, schedd: str | None) -> Question:
    if [job, submitter, group].count(None) != 2:
        raise typer.BadParameter("give one of JOB_ID, --submitter and --group")
    if job is None:
        if schedd:
            raise typer.BadParameter("--name goes with a JOB_ID only")
        return AboutSubmitter(submitter) if submitter else AboutGroup(group or "")
    if not (job_id := parse_job_id(job)):
        raise typer.BadParameter(f"{job!r} is not a job id, such as 12.3")
    return Job(job_id, schedd)


async def _explain(pool_client: PoolClient, name: str | None, question: Question, may_be_local: bool) -> Explanation:
    negotiator = await pool_client.our_negotiator(name)
    if isinstance(question, Job):
        question = await _locate(pool_client, question, may_be_local)
    explanation = await pool_client.ask(negotiator, Explanation, Command.EXPLAIN, *encode_question(question))
    if isinstance(question, Job) and not (question.ad or explanation.match):
        raise Unknown(f"{explanation.subject} has left the queue since the last cycle")
    return explanation


async def _locate(pool_client: PoolClient, job: Job, may_be_local: bool) -> Job:
    """A job that is in no queue has no ad, but may still be among the latest matches."""
    schedds = await pool_client.schedds(job.schedd)
    local = [each for each in schedds if may_be_local and pool_client.is_local(each)]
    others = [each for each in schedds if each not in local]
    gone = Job(job.id, schedds[0].name if len(schedds) == 1 else None)
    return await _find(pool_client, job.id, local) or await _find(pool_client, job.id, others) or gone


async def _find(pool_client: PoolClient, job: JobId, schedds: list[Daemon]) -> Job | None:
    return await find_job(pool_client.client, job, {each.name: each.address for each in schedds}, pool_client.timeout)
