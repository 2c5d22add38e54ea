"""Configurations as real sites write them, read by `negotiator check-config` and by the daemon."""

import json
import re

import pytest

from integration.administration import NAMED
from negotiator.config.config import Config
from negotiator.config.knobs import STOCK_DEFAULTS
from negotiator.config.loader import ConfigSource
from negotiator.lab.layout import static

EXPERIMENTS = [f"Group_{letter}{number}" for letter in "Xy" for number in range(100)]
NESTED = "".join(f'ifThenElse(Owner =?= "u{n}", {n}, ' for n in range(45)) + "0" + ")" * 45
SITE = f"""{NAMED}
use ROLE : CentralManager
GROUP_NAMES = CMS, \\
    CMS.Prod, \\
    atlas
GROUP_NAMES = $(GROUP_NAMES), {", ".join(EXPERIMENTS)}
group_quota_cms = 2
if version >= 9.0
    NEGOTIATOR.GROUP_QUOTA_DYNAMIC_cms.prod = 1.0/2
else
    GROUP_QUOTA_DYNAMIC_cms.prod = broken
endif
GROUP_QUOTA_ATLAS = 2 * 1
GROUP_ACCEPT_SURPLUS = TRUE
GROUP_AUTOREGROUP = True
GROUP_SORT_EXPR @=end
    ifThenElse(regexp("^cms", AccountingGroup, "i"), NoSuchAttribute,
        ifThenElse(regexp("prod$", AccountingGroup), AlsoMissing, undefined))
@end
NEGOTIATOR_PRE_JOB_RANK = my.State =?= "Unclaimed"
NEGOTIATOR_POST_JOB_RANK = {NESTED} - LastHeardFrom
PREEMPTION_REQUIREMENTS = (CurrentTime - my.EnteredCurrentState > 3600) && time() > target.QDate
START = time() > 0 && CurrentTime > 0
NEGOTIATOR_SLOT_CONSTRAINT = False
"""


@pytest.fixture(scope="module")
def pool(make_shared_pool, release):
    return make_shared_pool(release, slots=[static(4)], config=SITE)


def check(pool, *arguments):
    ran = pool.run("negotiator", "check-config", *arguments, check=False)
    return ran.returncode, ran.stdout


def test_a_paused_pool_matches_nothing_and_resumed_it_follows_the_sites_quotas(pool):
    pool.submit("cms.prod.1234", 4, concurrency_limits_expr='strcat("a", ",b.c", ",d:", 2)')
    pool.submit("Atlas.5678", 4, request_cpus="ifThenElse(TARGET.Cpus > 1, 2, 1)")
    pool.wait_for_submitters()
    pool.wait_for_cycles()
    assert "Matched" not in pool.log("match")

    pool.reconfig("NEGOTIATOR_SLOT_CONSTRAINT =")
    pool.wait_for_running({"cms.prod.1234": 2, "Atlas.5678": 2})
    assert "WARNING" not in pool.log()


def test_check_config_shows_the_tree_with_its_quotas(pool):
    status, shown = check(pool, "--pool-size", "10")
    assert status == 0
    assert re.search(r"^ +CMS +2 +2 +1 +yes +yes *\n +CMS.Prod +50% +1 +1 ", shown, re.MULTILINE)
    assert shown.endswith("Errors: 0. Warnings: 0.\n")


def test_check_config_names_every_mistake_with_its_place(pool):
    mistakes = [
        "X.PREEMPTION_RANK = 1 +",
        "NEGOTIATOR_JOB_CONSTRAINT = (",
        "GROUP_NAMES = a, b.c",
        "GROUP_QUOTA_DYNAMIC_a = 25",
        "GROUP_QUOTA_z = 1",
        "NEGOTIATOR_CYCLE_DELEY = 1",
    ]
    status, shown = check(pool, pool.write("mistakes", "\r\n".join(mistakes)), "--local-name", "X", "--json")
    findings = json.loads(shown)

    assert status == 1
    places = dict(re.fullmatch(r"(\w+) = .*mistakes, line (\d)\)", error).groups() for error in findings["errors"])
    assert places == {"PREEMPTION_RANK": "1", "NEGOTIATOR_JOB_CONSTRAINT": "2", "GROUP_QUOTA_DYNAMIC_a": "4"}
    assert findings["warnings"] == [
        "group b.c is ignored: its parent b is missing from GROUP_NAMES",
        "GROUP_QUOTA_z is ignored: GROUP_NAMES has no group z",
        "NEGOTIATOR_CYCLE_DELEY is no knob of the negotiator; did you mean NEGOTIATOR_CYCLE_DELAY?",
    ]


def test_our_table_has_the_defaults_of_the_newest_release(newest, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    real = ConfigSource(newest.prefix / "bin/condor_config_val").load()
    assert {knob: real.text(knob) for knob, value in STOCK_DEFAULTS.items() if value} == {
        knob: Config({}).text(knob) for knob, value in STOCK_DEFAULTS.items() if value
    }
