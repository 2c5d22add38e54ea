"""The server and the daemon's side of it, on cycles of a modelled pool."""

import asyncio
import threading
from functools import partial
from types import SimpleNamespace

import aiohttp
import pytest

from negotiator.config.config import Config, ConfigError
from negotiator.daemon.cycle.report import CycleReport
from negotiator.daemon.insight import service as daemon_side
from negotiator.daemon.settings import Settings
from negotiator.insight.errors import Unavailable
from negotiator.web.address import HttpAddress, http_address_from
from negotiator.web.server import MOST_CONNECTIONS, serving
from tests.negotiator.planning.pools import Pool, groups
from tests.protocol.peers import client


@pytest.fixture
async def daemon():
    state = SimpleNamespace(
        name="test", report=None, settings=Settings.read(Config({"NEGOTIATOR_HTTP_ADDRESS": "a:1"}))
    )
    insight = daemon_side.Insight(state, with_whole_ads=partial(asyncio.sleep, 0), client=client())

    def end_cycle(pool):
        plan = pool.cycle()
        state.report = CycleReport(
            pool.now, 0.5, pool.policy, pool.snapshot, plan, plan.grants, {}, spent={}, schedds_out_of_time=()
        )
        insight.cycle_ended(state.settings)

    async def get(path, method="GET"):
        async with session.request(method, f"http://{address}{path}") as response:
            return response.status, await response.text()

    async with serving(HttpAddress("127.0.0.1", 0), insight) as address, aiohttp.ClientSession() as session:
        yield SimpleNamespace(insight=insight, state=state, address=address, end_cycle=end_cycle, get=get)


async def test_before_the_first_cycle_it_is_healthy_but_has_nothing_to_show(daemon):
    codes = [(await daemon.get(path))[0] for path in ("/healthz", "/metrics", "/", "/status.json")]

    assert codes == [200, 200, 503, 503]


async def test_an_aborted_cycle_is_unhealthy_until_one_finishes(daemon):
    daemon.insight.cycle_ended(daemon.state.settings)
    assert (await daemon.get("/healthz"))[0] == 503
    assert "negotiator_aborted_cycles_total 1.0" in (await daemon.get("/metrics"))[1]

    daemon.end_cycle(Pool())
    assert [(await daemon.get(path))[0] for path in ("/healthz", "/")] == [200, 200]


async def test_a_daemon_whose_cycles_have_stopped_is_unhealthy(daemon):
    knobs = ("NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR_MAX_TIME_PER_CYCLE")
    daemon.state.settings = Settings.read(Config(dict.fromkeys(knobs, "0")))

    code, text = await daemon.get("/healthz")

    assert (code, text[:18]) == (503, "no cycle has ended")


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [("POST", "/", 405), ("GET", "/why", 400), ("GET", "/why.json?job=x", 400), ("GET", "/why?group=<i>", 404)],
)
async def test_a_bad_request_gets_its_code_and_is_not_echoed_as_markup(daemon, method, path, code):
    daemon.end_cycle(Pool(static=1))

    answer = await daemon.get(path, method)

    assert answer[0] == code
    assert "<i>" not in answer[1]


async def test_names_with_quotes_and_bytes_that_are_not_utf8_break_no_page(daemon):
    daemon.end_cycle(Pool(static=1, **groups({"g\udcff": 1})).users(['g\udcff."><img']))

    for path in ("/", "/status.json", "/metrics", "/why?job=1.0", "/why?group=<none>"):
        code, text = await daemon.get(path)
        assert code == 200
        assert "<img" not in text or path.endswith(".json")


@pytest.mark.parametrize(
    "head", [b"GET /" + b"x" * 100_000 + b" HTTP/1.1", b"GET / HTTP/1.1\r\nA: " + b"x" * 100_000, b"\x16\x03"], ids=len
)
async def test_a_request_that_is_too_long_or_not_http_is_refused_without_a_traceback(daemon, caplog, head):
    reader, writer = await asyncio.open_connection(*daemon.address)
    writer.write(head + b"\r\n\r\n")

    assert b" 400 " in await reader.readline()
    assert caplog.records == []
    writer.close()


async def test_silent_connections_make_room_for_new_ones(daemon):
    silent = [await asyncio.open_connection(*daemon.address) for _ in range(MOST_CONNECTIONS + 5)]

    assert (await daemon.get("/healthz"))[0] == 200
    assert await silent[0][0].read() == b""
    for _, writer in silent:
        writer.close()


async def test_a_slow_answer_holds_up_no_health_check_and_too_many_questions_are_refused(daemon, monkeypatch):
    may_finish = threading.Event()
    monkeypatch.setattr(daemon_side, "summarize", lambda *_: may_finish.wait(60))
    daemon.end_cycle(Pool())
    pending = asyncio.gather(*(daemon.insight.status() for _ in range(daemon_side.MOST_PENDING)))

    assert (await daemon.get("/healthz"))[0] == 200
    with pytest.raises(Unavailable, match="busy"):
        await daemon.insight.status()
    may_finish.set()
    assert all(await pending)


async def test_only_a_few_recordings_are_under_way_at_once(daemon):
    daemon.end_cycle(Pool(static=1))
    under_way = [daemon.insight.recording() for _ in range(daemon_side.MOST_RECORDINGS)]
    for recording in under_way:
        await anext(recording)

    with pytest.raises(Unavailable, match="busy"):
        await anext(daemon.insight.recording())
    await under_way[0].aclose()
    assert b'"slot1@model' in await anext(daemon.insight.recording())


@pytest.mark.parametrize(
    ("text", "address"),
    [("", None), (" localhost:80 ", ("localhost", 80)), ("[::1]:9680", ("::1", 9680)), ("0.0.0.0:0", ("0.0.0.0", 0))],
)
def test_the_address_is_host_and_port(text, address):
    assert http_address_from(Config({"negotiator_http_address": text})) == address


@pytest.mark.parametrize("text", ["9680", ":9680", "host", "host:99999", "http://host:80", "::1:80", "a..b:80"])
def test_any_other_address_names_the_knob(text):
    with pytest.raises(ConfigError, match=f"NEGOTIATOR_HTTP_ADDRESS = {text}: must be host:port"):
        http_address_from(Config({"NEGOTIATOR_HTTP_ADDRESS": text}))
