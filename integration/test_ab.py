"""`negotiator ab` as a person runs it, and its HTML report in a real browser."""

import json
import re
import subprocess

import pytest

from negotiator.lab.pool import PROGRAMS

MARKUP = "<b>bold</b>&amp;"
SCENARIO = f"""
description = "<script>document.title = 'hijacked'</script>"
slots = [{{ cpus = 4, partitionable = true }}]
accounts."{MARKUP}".ceiling = 2
step = [{{ submit = "first" }}, {{ wait.running.first = 1 }}, {{ submit = "{MARKUP}", count = 5 }}]
expect.running."{MARKUP}" = 2
"""


def negotiator(*arguments, folder):
    return subprocess.run([PROGRAMS / "negotiator", *arguments], cwd=folder, capture_output=True, text=True)


def ab(scenario, *options, release, folder):
    (folder / "mine.toml").write_text(scenario)
    return negotiator("ab", "mine.toml", "--htcondor", release.prefix, *options, folder=folder)


def test_stock_and_ours_stand_side_by_side_in_json_and_in_the_browser(newest, browse, tmp_path):
    done = ab(SCENARIO, "--json", "--html", "report.html", "--logs", "logs", release=newest, folder=tmp_path)

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    share = result["ours"]["submitters"][MARKUP]
    assert share.items() >= {"running_jobs": 2, "running_cores": 2, "entitled_cores": 2}.items()
    assert 0 < share["mean_cores"] <= 2
    assert (result["stock"]["met"], result["ours"]["met"]) == (False, True)
    assert "Finished Negotiation Cycle" in (tmp_path / "logs/mine-ours/NegotiatorLog").read_text()

    page = browse((tmp_path / "report.html").as_uri())
    assert "<td>&lt;b&gt;bold&lt;/b&gt;&amp;amp;</td>" in page
    assert not re.search(r"<b>|<script|\b(src|href)=|url\(", page)
    assert (page.count("<svg"), page.count("<path")) == (2, 8)


def test_a_missed_expectation_exits_with_1(oldest, tmp_path):
    scenario = 'slots = [{ count = 1 }]\nstep = [{ submit = "[/a]" }]\nwatch.timeout = 0\nexpect.running.all = 2'
    done = ab(scenario, release=oldest, folder=tmp_path)

    assert done.returncode == 1
    assert "NOT MET" in done.stdout
    assert "[/a]" in done.stdout


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("expect.runing.a = 1", "mine.toml: expect.runing: unknown key; did you mean `running`?"),
        ('config = "PREEMPTION_REQUIREMENTS = (("', "mine.toml: config: PREEMPTION_REQUIREMENTS = ((: not a ClassAd"),
        ('config = "two words"', "mine.toml: config: "),
        ("oldest_release = 25", "mine needs HTCondor 25 or newer"),
        ('[[step]]\nsubmit = "b"\nrank = "(("', "mine.toml: step[2]: condor_submit failed"),
    ],
)
def test_a_scenario_that_cannot_run_exits_with_2_and_says_why(addition, message, oldest, tmp_path):
    first = '[[step]]\nsubmit = "a"\n'
    body = first + addition if addition.startswith("[[") else f"{addition}\n{first}"
    done = ab(f"slots = [{{ count = 1 }}]\n{body}", release=oldest, folder=tmp_path)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
