"""The routes, and a server for them."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST

from negotiator.insight.answers import Status, as_json
from negotiator.insight.errors import Unavailable, Unknown
from negotiator.insight.jobs import Job, parse_job_id
from negotiator.insight.questions import AboutGroup, AboutSubmitter, Question
from negotiator.insight.trends import Series
from negotiator.web import metrics, pages
from negotiator.web.address import HttpAddress
from negotiator.web.source import Source

MOST_CONNECTIONS = 64
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_Answer = TypeVar("_Answer")

_LOGGER = logging.getLogger(__name__)
# A request that is not HTTP, or is too long, gets status 400. Logging it would let any visitor fill the log.
_LOGGER.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class _BadQuestion(Exception):
    """The query string asks nothing that could be answered."""


_STATUS_CODES: dict[type, int] = {_BadQuestion: 400, Unknown: 404, Unavailable: 503}


@contextlib.asynccontextmanager
async def serving(address: HttpAddress, source: Source) -> AsyncIterator[HttpAddress]:
    """Gives the address that was bound, which matters when the port is 0."""
    runner = web.AppRunner(_application(source), access_log=None, logger=_LOGGER, shutdown_timeout=1)
    await runner.setup()

    def accept() -> asyncio.Protocol:
        """The oldest connection makes room, so that silent ones cannot use up the daemon's descriptors."""
        assert runner.server
        for connection in runner.server.connections[: 1 - MOST_CONNECTIONS]:
            connection.force_close()
        return runner.server()

    try:
        with contextlib.closing(await asyncio.get_running_loop().create_server(accept, *address)) as server:
            yield HttpAddress(*server.sockets[0].getsockname()[:2])
    finally:
        await runner.cleanup()


def _application(source: Source) -> web.Application:
    async def status(request: web.Request) -> web.Response:
        if request.path.endswith(".json"):
            return await _respond(request, source.status, as_json)

        async def both() -> tuple[Status, Series]:
            return await source.status(), await source.series()

        return await _respond(request, both, lambda answers: pages.status_page(*answers, request.query.get("name", "")))

    async def trends(request: web.Request) -> web.Response:
        return await _respond(request, source.series, as_json)

    async def machines(request: web.Request) -> web.Response:
        return await _respond(
            request, source.machines, lambda found: pages.machines_page(found, request.query.get("name", ""))
        )

    async def why(request: web.Request) -> web.Response:
        return await _respond(request, lambda: source.explain_to_visitor(_question(request)), pages.why_page)

    async def health(_: web.Request) -> web.Response:
        trouble = source.trouble()
        return web.Response(status=503 if trouble else 200, text=f"{trouble or 'ok'}\n", headers=_HEADERS)

    async def scrape(_: web.Request) -> web.Response:
        latest, sums = None, None
        with contextlib.suppress(Unavailable):
            latest, sums = await source.status(), await source.sums_over_time()
        body = metrics.render(source.totals, source.trouble() is None, latest, sums or {})
        return web.Response(body=body, headers=_HEADERS | {"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    routes = {
        "/": status,
        "/status.json": status,
        "/trends.json": trends,
        "/machines": machines,
        "/machines.json": machines,
        "/why": why,
        "/why.json": why,
        "/healthz": health,
        "/metrics": scrape,
    }
    application.add_routes(web.get(path, handler) for path, handler in routes.items())
    return application


async def _respond(
    request: web.Request, ask: Callable[[], Awaitable[_Answer]], as_page: Callable[[_Answer], str]
) -> web.Response:
    wants_json, code = request.path.endswith(".json"), 200
    try:
        text = await asyncio.to_thread(as_json if wants_json else as_page, await ask())
    except (_BadQuestion, Unknown, Unavailable) as error:
        code = _STATUS_CODES[type(error)]
        text = as_json({"error": str(error)}) if wants_json else pages.notice_page(str(error))
    content_type = "application/json" if wants_json else "text/html"
    return web.Response(status=code, text=text, content_type=content_type, headers=_HEADERS)


def _question(request: web.Request) -> Question:
    if submitter := request.query.get("submitter"):
        return AboutSubmitter(submitter)
    if group := request.query.get("group"):
        return AboutGroup(group)
    if job := parse_job_id(request.query.get("job", "")):
        return Job(job, request.query.get("schedd") or None)
    raise _BadQuestion("ask about one submitter=NAME, group=NAME or job=CLUSTER.PROC")
