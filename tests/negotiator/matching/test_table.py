import numpy as np
import pytest

from negotiator.matching.language import library
from negotiator.matching.single import sandbox
from negotiator.matching.table import Clause, EvaluationCache, Problem, Side, SlotTable
from protocol.ad import Ad
from tests.negotiator.matching.naive import NaiveTable

NOW = 1_800_000_000
JOB = Ad({"Requirements": "TARGET.Memory >= RequestMemory", "RequestMemory": "2", "Owner": '"ann"'})


def slots(count, **texts):
    """Slot n has Memory n; `{n}` in a text is its number."""
    common = {"Requirements": "Start", "Start": "true", "Memory": "{n}"} | texts
    return [Ad({name: text.replace("{n}", str(n)) for name, text in common.items()}) for n in range(count)]


@pytest.fixture
def library_calls(monkeypatch):
    calls, run, run_each = [], library.run, sandbox.run_each
    monkeypatch.setattr(sandbox, "run_each", lambda sources, *ads: calls.extend(sources) or run_each(sources, *ads))
    monkeypatch.setattr(library, "run", lambda source, *ads: calls.append(source) or run(source, *ads))
    return calls


def test_both_sides_must_agree_to_a_match():
    table = SlotTable(slots(5, Start='Memory < 4 && Owner == "ANN"'), NOW)

    assert table.matches(JOB).tolist() == [False, False, True, True, False]
    assert table.matches(JOB, np.array([1, 3])).tolist() == [False, True]
    assert table.matches_one(JOB, 4, {"memory": 3})


def test_a_table_without_rows_gives_empty_answers():
    table = SlotTable([], NOW)

    assert table.matches(JOB).size == table.numbers("Memory", JOB).size == table.truths("true", None).size == 0
    assert table.values("Memory", JOB) == []
    assert table.explain(JOB) == [Clause(Side.JOB, "TARGET.Memory >= RequestMemory", 0)]


def test_a_function_runs_once_for_each_distinct_input_across_jobs_and_cycles(library_calls):
    pool, cache = slots(300, Site='{n} % 2 ? "a" : "b"'), EvaluationCache()
    job = JOB.updated({"Requirements": 'regexp("a", Site) && Memory >= RequestMemory'})

    for now in (NOW, NOW + 60):
        table = SlotTable(pool, now, cache)
        counts = [table.matches(job.updated({"RequestMemory": str(size)})).sum() for size in range(0, 300, 2)]

    assert counts == list(range(150, 0, -1))
    assert len(library_calls) == 2


def test_numbers_written_into_each_slot_s_policy_need_no_library_call(library_calls):
    pool = slots(300, Start="TARGET.RequestMemory * 100 < {n} && time() > 5", Rank="{n} / 2 - TARGET.RequestMemory")
    table = SlotTable(pool, NOW)

    assert table.matches(JOB).sum() == 99
    assert table.numbers("Rank", JOB).tolist() == [n // 2 - 2 for n in range(300)]
    assert library_calls == []


def test_eval_of_a_few_names_is_not_evaluated_slot_by_slot(library_calls):
    pool = slots(300, Start='eval(strcat("slot", {n} % 2, "_State")) == "Idle"', slot1_State='"Idle"')

    assert SlotTable(pool, NOW).matches(JOB).sum() == 149
    assert len(library_calls) == 2


def test_random_is_drawn_for_every_slot_and_every_call():
    table = SlotTable(slots(20, Rank="random(1000000000)"), NOW)

    assert len({*table.numbers("Rank + 1", JOB), *table.numbers("Rank + 1", JOB)}) > 30


def test_an_assignment_spoils_only_the_results_that_read_it():
    table = SlotTable(slots(3, Busy="InUse > 1"), NOW)
    memory = table.numbers("Memory * 2", JOB)
    assert not table.truths("Busy", JOB).any()

    table.assign("InUse", np.array([0, 2]), ["1", "2"])

    assert table.truths("Busy", JOB).tolist() == [False, False, True]
    assert table.numbers("Memory * 2", JOB.updated({"Owner": '"bob"'})) is memory
    assert table.values("InUse", None) == [1, None, 2]


def test_an_assignment_needs_a_text_for_each_row():
    with pytest.raises(ValueError, match="2 texts for 3 rows"):
        SlotTable(slots(3), NOW).assign("x", None, ["1", "2"])


def test_reads_follows_both_ads_and_names_what_is_not_there_yet():
    table = SlotTable([*slots(1), *slots(1, Start="TARGET.Size > RemoteUserPrio")], NOW)
    direct = {"requirements", "start", "size", "remoteuserprio"}

    assert table.reads("Requirements", Ad({"Size": "1"})) == direct
    assert table.reads("Requirements", Ad({"Size": "Usage * 2"})) == direct | {"usage"}
    table.assign("RemoteUserPrio", [0], "Base + 1")
    assert table.reads("Requirements", Ad({"Size": "1"})) == direct | {"base"}


def test_explain_counts_the_slots_left_after_each_term():
    table = SlotTable([*slots(6, Requirements="Start && (Memory != 3)"), Ad.of(Memory=4, Requirements=False)], NOW)
    job = JOB.updated({"Requirements": "(Memory >= RequestMemory) && (Memory < 5 || false)"})

    assert table.explain(job) == [
        Clause(Side.JOB, "Memory >= RequestMemory", 5),
        Clause(Side.JOB, "Memory < 5 || false", 4),
        Clause(Side.SLOT, "Start", 4),
        Clause(Side.SLOT, "Memory != 3", 3),
        Clause(Side.SLOT, "Requirements", 2),
    ]


CRASHES = "crashes the ClassAd library, or is too large for it"
SHUT_OUT = "is not evaluated, because too many expressions of this user or machine have failed"
CHAIN = {"Start": "a0", **{f"a{n}": f"a{n + 1}" for n in range(2000)}}
DOUBLING = {"Start": "a0 > 0", **{f"a{n}": f"a{n + 1} + a{n + 1} + a0" for n in range(12)}}


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"Start": "1 +"}, "ends too soon"),
        ({"Start": "\udcff"}, r"unexpected '\udcff' at character 1"),
        ({"Start": "(" * 500 + "true" + ")" * 500}, "nested more than 100 deep"),
        ({"Start": "Again", "Again": "Start"}, "refers to itself"),
        ({"Start": "sum(Terms) >= 0", "Terms": "{sum(Terms)}"}, CRASHES),
        ({"Start": "[x = countMatches((x), {[a = 1]})].x"}, CRASHES),
        ({"Start": "countMatches((Again), {[a = 1]})", "Again": "Start"}, CRASHES),
        (DOUBLING, "refers to itself"),
        (CHAIN, "cannot be evaluated"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_one_odd_ad_matches_nothing_is_reported_and_harms_no_other(odd, message):
    pool = slots(5)
    pool[3] = pool[3].updated(odd)
    table, odd_job = SlotTable(pool, NOW), JOB.updated(odd | {"Requirements": "Start"})

    assert table.matches(JOB).tolist() == [False, False, True, False, True]
    assert {(problem.row, problem.message) for problem in table.problems} == {(3, message)}
    assert not table.matches(odd_job).any()
    assert {problem.message for problem in table.problems if problem.job is odd_job} - {SHUT_OUT} == {message}
    assert table.matches(JOB).tolist() == [False, False, True, False, True]


def test_an_expression_that_does_not_parse_is_an_error_everywhere():
    table = SlotTable(slots(2), NOW)

    assert np.isnan(table.numbers("Memory +", JOB)).all()
    assert table.problems == [Problem(None, None, "Memory +", "ends too soon")]


def test_a_problem_reads_as_a_log_line():
    table = SlotTable(slots(1, Name='"slot1@node"', Rank="1 +"), NOW)

    table.numbers("Rank + TARGET.Rank", Ad({"ClusterId": "7", "ProcId": "0", "Rank": ")"}))

    assert list(map(str, table.problems)) == [
        "slot slot1@node: rank: ends too soon",
        "job 7.0: rank: unexpected ')' at character 1",
    ]


def test_cutting_a_slot_down_needs_no_library_call(library_calls):
    table = SlotTable(slots(9, Start="MY.Memory > 0 && (TARGET.Spare =?= undefined || Memory > Spare)"), NOW)
    table.matches(JOB)

    assert [table.matches_one(JOB, 8, {"memory": left}) for left in (4, 2, 0)] == [True, True, False]
    assert library_calls == []


def test_a_job_s_gpu_requirement_is_tested_on_each_of_a_slot_s_gpus():
    pool = slots(9, AvailableGPUs="{ GPU_a,GPU_b }", GPU_a="[ Capability = {n}.0 ]", GPU_b="[ Capability = 8.0 ]")
    wish = "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 2"
    job = Ad({"Requirements": wish, "RequireGPUs": "Capability >= Least", "Least": "7", "Capability": "0"})

    assert SlotTable(pool, NOW).matches(job).tolist() == NaiveTable(pool, NOW).matches(job).tolist()
    assert SlotTable(pool, NOW).matches(job.updated({"RequireGPUs": "Capability >= 7"})).sum() == 2
