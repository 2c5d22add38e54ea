"""The status page of a real negotiator, in a real browser; its JSON, health check and metrics."""

import json
import re
import socket
from pathlib import Path
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from integration.asking import ANY_PORT, get, site, wait_for_an_answer, why
from negotiator.lab.layout import static

MARKUP = "<b>bold</b>&amp;"
AS_TEXT = "&lt;b&gt;bold&lt;/b&gt;&amp;amp;@test"
CONFIG = ANY_PORT + "GROUP_NAMES = physics\nGROUP_QUOTA_physics = 2\nLIC_LIMIT = 1\n"


@pytest.fixture(scope="module")
def pool(make_shared_pool, newest):
    pool = make_shared_pool(newest, slots=[static(4)], config=CONFIG)
    pool.submit("physics.ann", 5)
    pool.submit(MARKUP, 3, concurrency_limits="lic,invented", requirements='Name =!= "<i>x</i>"')
    pool.wait_for_running({"physics.ann": 2, MARKUP: 1})
    pool.wait_for_cycles(2)
    why(pool, "--submitter", MARKUP, kind="limit_reached")
    return pool


def test_the_page_shows_groups_limits_and_cycles_and_markup_stays_text(pool, browse):
    page = browse(f"{site(pool)}/")

    assert f">{AS_TEXT}</a>" in page
    assert all(text in page for text in ("quota physics 2/2", "limit lic 1/1", "Recent cycles"))
    assert not re.search(r"<b>|<script|\bsrc=|url\(|href=\"(https?:)?//", page)


def test_links_lead_from_a_submitter_to_the_clauses_of_its_job(pool, browse):
    link = "why?" + urlencode({"submitter": f"{MARKUP}@test"})
    assert f'href="{link}"' in get(f"{site(pool)}/")[1]
    submitter = browse(f"{site(pool)}/{link}")
    job = browse(f"{site(pool)}/" + re.search(r'href="(why\?job=[^"]+)"', submitter)[1].replace("&amp;", "&"))

    assert f"About submitter {AS_TEXT}" in submitter
    assert "Concurrency limit lic reached: 1 of 1 in use" in job
    assert 'Name =!= "&lt;i&gt;x&lt;/i&gt;"' in job
    assert not re.search("<[bi]>", submitter + job)


def test_the_same_comes_as_json(pool):
    status = json.loads(get(f"{site(pool)}/status.json")[1])
    group = json.loads(get(f"{site(pool)}/why.json?group=physics")[1])

    assert {each["name"]: each["held"] for each in status["submitters"]} == {"physics.ann@test": 2, f"{MARKUP}@test": 1}
    assert group["cause"]["kind"] == "quota_reached"


def test_metrics_have_our_prefix_and_no_label_that_a_user_chose(pool):
    families = text_string_to_metric_families(get(f"{site(pool)}/metrics")[1])
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    assert all(name.startswith("negotiator_") for name, *_ in samples)
    assert not re.search("ann|bold|invented", str(samples))
    assert samples["negotiator_group_held", "physics"] == 2
    assert samples["negotiator_limit_in_use", "lic"] == 1
    assert samples["negotiator_waiting_jobs", "quota_reached"] == 3
    assert samples[("negotiator_matches_total",)] >= 3
    assert get(f"{site(pool)}/healthz") == (200, "ok\n")


def test_the_server_is_off_until_asked_for_and_follows_the_knob(make_pool, newest):
    pool = make_pool(newest, slots=[static(1)])
    wait_for_an_answer(pool)
    assert "aiohttp" not in Path(f"/proc/{pool.pid()}/maps").read_text()

    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        pool.reconfig(f"NEGOTIATOR_HTTP_ADDRESS = {address}")
        pool.wait_for(lambda: f"NEGOTIATOR_HTTP_ADDRESS = {address}: cannot listen" in pool.log())
        pool.wait_for_cycles(1)
    assert get(f"{site(pool)}/healthz")[0] == 200

    pool.reconfig("NEGOTIATOR_HTTP_ADDRESS = 9680")
    pool.wait_for(lambda: "NEGOTIATOR_HTTP_ADDRESS = 9680: must be host:port" in pool.log())
    assert get(f"http://{address}/")[0] == 200

    pool.reconfig("NEGOTIATOR_HTTP_ADDRESS =")
    pool.wait_for(lambda: "No longer serving" in pool.log())
    with pytest.raises(OSError, match="refused"):
        get(f"http://{address}/")
