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
    ifThenElse(regexp("^cms", AccountingGroup, "i"), undefined, // the same for every group
        ifThenElse(regexp("prod$", AccountingGroup), undefined, undefined))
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
        "NEGOTIATOR_SLOT_CONSTRAINT = (",
        "GROUP_NAMES = a, b.c",
        "GROUP_QUOTA_DYNAMIC_a = 25",
        "GROUP_QUOTA_z = 1",
        "NEGOTIATOR_CYCLE_DELEY = 1",
    ]
    status, shown = check(pool, pool.write("mistakes", "\r\n".join(mistakes)), "--local-name", "X", "--json")
    findings = json.loads(shown)

    assert status == 1
    places = dict(re.fullmatch(r"(\w+) = .*mistakes, line (\d)\)", error).groups() for error in findings["errors"])
    assert places == {"PREEMPTION_RANK": "1", "NEGOTIATOR_SLOT_CONSTRAINT": "2", "GROUP_QUOTA_DYNAMIC_a": "4"}
    assert findings["warnings"]


def test_check_config_warns_of_each_kind_of_mistake_with_its_line_and_its_likely_meaning(pool):
    mistakes = {
        "COMSOL_LIMIT = five": "no job that needs the concurrency limit comsol can start",
        "GROUP_QUOTAred = 40": "did you mean GROUP_QUOTA_red?",
        "GROUP_NAMES = red, green, blue": "group red can never run a job",
        "GROUP_QUOTA_DYNAMIC_green = 0.8": "sum to 130%",
        "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmiterUserPrio": "did you mean SubmitterUserPrio?",
        "GROUP_SORT_EXPR = RequestCpus": "it sees no job or slot",
        "GROUP_QUOTA_gren = 1": "did you mean GROUP_QUOTA_green?",
        "NEGOTIATOR_CYCLE_DELEY = 1": "did you mean NEGOTIATOR_CYCLE_DELAY?",
        "NEGOTIATOR_SLOT_CONSTRAINT = $(IS_DESKTOPS)": "did you mean IS_DESKTOP?",
        "USE_VOMS_ATTRIBUTES = true": "is not supported",
    }
    file = pool.write("doubtful", "\n".join([*mistakes, "GROUP_QUOTA_DYNAMIC_blue = 0.5", "IS_DESKTOP = true"]))

    status, shown = check(pool, file)

    assert (status, shown.splitlines()[-1]) == (0, f"Errors: 0. Warnings: {len(mistakes)}.")
    for line, meaning in enumerate(mistakes.values(), 1):
        assert re.search(rf"^warning: .*{re.escape(meaning)}.* \({file}, line {line}\)$", shown, re.MULTILINE), shown


def test_without_a_pool_size_dynamic_quotas_are_shown_as_parts_of_the_pool(pool):
    file = pool.write("mixed", "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 40\nGROUP_QUOTA_DYNAMIC_b = 0.25\n")

    assert re.search(r"^ +b +25% +25% of \(pool - 40\) ", check(pool, file)[1], re.MULTILINE)
    assert [group["quota"] for group in json.loads(check(pool, file, "--json")[1])["groups"]] == [140, 40, 25]


@pytest.mark.parametrize(
    "roles",
    [
        "use ROLE : Personal",
        "use ROLE : get_htcondor_central_manager(127.0.0.1)",
        "use ROLE : Execute, Submit\nuse POLICY : Desktop\nuse POLICY : UWCS_Desktop\nuse FEATURE : GPUs",
        "use POLICY : Hold_If_Memory_Exceeded\nuse POLICY : Limit_Job_Runtimes(60)\nuse SECURITY : Strong",
    ],
)
def test_htcondors_own_templates_draw_no_warning(pool, roles):
    assert check(pool, pool.write("roles", f"{roles}\n")) == (0, "Errors: 0. Warnings: 0.\n")


def test_our_table_has_the_defaults_of_the_newest_release(newest, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    real = ConfigSource(newest.prefix / "bin/condor_config_val").load()
    assert {knob: real.text(knob) for knob, value in STOCK_DEFAULTS.items() if value} == {
        knob: Config({}).text(knob) for knob, value in STOCK_DEFAULTS.items() if value
    }
