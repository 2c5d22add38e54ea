"""The server and the daemon's side of it, on cycles of a modelled pool."""

import asyncio
import json
import re
import threading
from functools import partial
from pathlib import Path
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


async def test_a_starved_group_stands_out_and_charts_show_the_time(daemon):
    pool = (
        Pool(static=8, **groups({"a": 4, "b": 4}, GROUP_ACCEPT_SURPLUS=True)).users(["a.ann"]).run(1).users(["b.bob"])
    )
    for _ in range(3):
        daemon.end_cycle(pool)
        pool.wait(60)

    page = (await daemon.get("/"))[1]

    assert re.findall(r"Starved:</strong> <a [^>]*>(\w+)", page) == ["b"] and page.count("<svg") == 6
    assert 'negotiator_group_entitled_core_seconds_total{group="b"} 480.0' in (await daemon.get("/metrics"))[1]


async def test_of_5000_submitters_the_page_shows_some_and_finds_any(daemon):
    daemon.end_cycle(Pool(static=10).users([f"user{number}" for number in range(5000)], jobs=1))

    page, found = [(await daemon.get(path))[1] for path in ("/", "/?name=USER4321")]

    assert page.count("why?submitter=") == 200 and "200 of 5000" in page
    assert re.findall(r"why\?submitter=(\w+)", found) == ["user4321"]


async def test_the_machines_view_shows_gpus_and_reservations(daemon):
    pool = Pool()
    pool.add_slots(cpus=8, partitionable=True, gpus=4)
    pool.users(["ann"], 2, RequestGPUs="1").run(1).submit("wide", RequestCpus="8")
    daemon.end_cycle(pool)

    page = (await daemon.get("/machines"))[1]

    assert all(text in page for text in ("2 of 8", "2 of 4", "job 2.0</a> of wide@test"))


async def test_the_dashboard_the_alerts_and_the_manual_use_the_names_that_are_served(daemon):
    root = Path(__file__).parents[3]
    daemon.end_cycle(Pool(static=1))
    families = re.findall(r"^# TYPE (\w+) (\w+)", (await daemon.get("/metrics"))[1], re.MULTILINE)
    served = {name + end for name, kind in families for end in (("_sum", "_count") if kind == "summary" else [""])}

    panels = json.loads((root / "monitoring/grafana.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    for text in (queries, (root / "monitoring/alerts.yml").read_text()):
        used = set(re.findall(r"\bnegotiator_\w+", text))
        assert len(used) > 5 and used <= served
    manual = (root / "docs/monitoring.md").read_text()
    assert [name for name, _ in families if f"`{name.removeprefix('negotiator_')}`" not in manual] == []
