"""User maps, strict evaluation, the negotiator's own functions, and the test of the library at start."""

import random
import subprocess
import sys

import pytest

from negotiator.config.config import Config, ConfigError
from negotiator.config.map_files import with_map_files
from negotiator.config.policy import policy_from
from negotiator.insight.recording import reader
from negotiator.insight.recording.replay import replay
from negotiator.matching.language import dialect, library
from negotiator.matching.language.usage import BY_GROUP, BY_USER, list_text
from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import Side, SlotTable, Tables
from protocol.ad import Ad
from tests.negotiator.insight.cycles import recorded
from tests.negotiator.matching.naive import NaiveTable
from tests.negotiator.matching.test_oracle import NOW, ads_from, expression_from
from tests.negotiator.planning.pools import Pool, groups

NAMES = {"NEGOTIATOR_CLASSAD_USER_MAP_NAMES": "Teams"}


def use(**knobs):
    dialect.use(policy_from(with_map_files(Config(knobs))).dialect)


def teams(*users):
    return [evaluate(f'userMap("teams", "{user}")', Ad()) for user in users]


def test_a_map_comes_from_its_file_with_what_that_includes(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a").write_text("* cy green")
    (tmp_path / "main").write_bytes(
        b"\xef\xbb\xbf* ann red,blue\r\n\r\n# no\r\nbad\r\n@include more\r\n* /^b(.*)/ \\1\r\n"
    )

    use(**NAMES, CLASSAD_USER_MAPFILE_Teams=str(tmp_path / "main"), CLASSAD_USER_MAPDATA_Teams="* dee black")

    assert teams("ann", "bob", "cy", "dee") == ["red,blue", "ob", "green", None]


def test_a_map_outlasts_a_nested_ad_as_a_value():
    use(**NAMES, CLASSAD_USER_MAPDATA_Teams="* ann red")

    assert [evaluate("[a = 1]", Ad()), *teams("ann")] == [None, "red"]


def test_a_map_may_go_by_prefix():
    use(**NAMES, CLASSAD_USER_MAPDATA_Teams="* an red", CLASSAD_USER_MAP_PREFIX_Teams="true")

    assert teams("ann", "bob") == ["red", None]


def test_no_cache_keeps_an_answer_of_an_earlier_map():
    tables, slots = Tables(), [Ad.of(User="ann")]

    for team in ("red", "blue", None):
        use(**NAMES, CLASSAD_USER_MAPDATA_Teams=f"* ann {team}" if team else "")
        assert tables(slots, NOW).values('userMap("Teams", User)', None) == teams("ann") == [team]


def test_a_recording_holds_its_maps_and_a_replay_can_change_them():
    pool = Pool(**NAMES, CLASSAD_USER_MAPDATA_Teams="* ann red")
    pool.add_slots(2, Start='userMap("Teams", TARGET.Who) =?= "red"')
    for user in ("ann", "bob"):
        pool.submit(user, 2, Who=f'"{user}"')
    recording = reader.read(recorded(pool))
    use()

    assert replay(recording, {}).reproduces_live_plan
    changed = replay(recording, {"CLASSAD_USER_MAPDATA_Teams": "* bob red"})
    assert [match.submitter for match in changed.lost + changed.gained] == ["ann@test"] * 2 + ["bob@test"] * 2


def test_strictly_an_unscoped_name_is_not_sought_in_the_other_ad():
    use(STRICT_CLASSAD_EVALUATION="true")
    table, job = SlotTable([Ad.of(Memory=4)], NOW), Ad.of(Size=2)

    asked = ("Memory + TARGET.Size", "MY.Memory", "Size", "CurrentTime", 'regexps("2", string(Size), "x")')

    assert [table.values(each, job)[0] for each in asked] == [6, 4, None, None, None]
    assert [evaluate(each, Ad.of(Memory=4), job) for each in asked] == [6, 4, None, None, None]


def test_strictly_too_the_table_gives_the_library_s_answers():
    use(STRICT_CLASSAD_EVALUATION="true")

    for rng in map(random.Random, range(60)):
        slots, (job,), expression = (
            ads_from(rng, 5, lambda _: None),
            ads_from(rng, 1, lambda _: None),
            expression_from(rng),
        )
        table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)
        assert table.matches(job).tolist() == oracle.matches(job).tolist()
        for my in Side:
            assert repr(table.values(expression, job, my=my)) == repr(oracle.values(expression, job, my=my))


@pytest.mark.parametrize(
    ("user", "by_user", "by_group"),
    [
        ('"ann@x.y"', 2.0, 7.0),
        ('"Ann@x.y"', 0.0, 7.0),
        ('"a.bob@x.y"', 0.5, 3.0),
        ('"A.B.c.nobody@x.y"', 0.0, 1.0),
        ('"a.b@x.y"', 0.0, 3.0),
        ('"ab.cy@x.y"', 0.0, 7.0),
        ('"a.b"', 0.0, 7.0),
        ('""', 0.0, 7.0),
        ("undefined", None, None),
        ("5", None, None),
    ],
)
def test_usage_is_found_by_a_user_s_name_and_by_the_deepest_group_in_it(user, by_user, by_group):
    lists = {BY_USER: list_text({"ann@x.y": 2.0, "a.bob@x.y": 0.5}, 0.0), BY_GROUP: list_text({"a": 3, "a.b": 1}, 7)}
    slots = [Ad({"User": user}), *(Ad.of(User=f"other{n}@x") for n in range(20))]

    for function, expected in (("ResourcesInUseByUser", by_user), ("ResourcesInUseByUsersGroup", by_group)):
        assert evaluate(f"{function}(User)", slots[0], Ad(lists)) == expected
        assert SlotTable(slots, NOW).values(f"{function}(User)", Ad(lists))[0] == expected
        assert SlotTable(slots, NOW).values(f"isError({function}(User))", Ad(lists))[0] == (expected is None)
        assert SlotTable(slots, NOW).values(f"isError({function}(User, User))", Ad(lists))[0] is True


def test_a_slot_sees_a_user_s_usage_rise_with_each_grant():
    pool = Pool(**groups({"a": 10}))
    pool.add_slots(10, Start="true", NegotiatorRequirements='ResourcesInUseByUsersGroup("a.nobody@test") < 3')
    pool.users(["a.ann", "a.bob"])

    assert len(pool.cycle().grants) == 3


def test_preemption_stops_when_the_victim_s_usage_has_fallen():
    pool = Pool(static=10, PREEMPTION_REQUIREMENTS="ResourcesInUseByUser(AccountingGroup) > 8").users(["ann"]).run(1)
    pool.users(["bob"])

    assert len(pool.cycle().grants) == 2


def test_a_library_that_means_something_else_is_refused_with_the_release_that_is_needed(monkeypatch):
    run = library.run
    monkeypatch.setattr(library, "run", lambda source, *ads: run(source.replace("? :", "? 5 :"), *ads))

    with pytest.raises(ConfigError, match=r"package htcondor 25\.\S+ does not find .* install htcondor 25\.13"):
        policy_from(Config({}))


COUNT_BYTES_KEPT = """
import ctypes
from negotiator.matching.language import library

class Mallinfo2(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]

def bytes_in_use_after(evaluations):
    for number in range(evaluations):
        library.run_each(["a + TARGET.b"], {"a": str(number)}, {"b": "1"})
    return ctypes.CFUNCTYPE(Mallinfo2)(("mallinfo2", ctypes.CDLL(None)))().in_use

first = bytes_in_use_after(10)
print(bytes_in_use_after(1000) - first)
"""


def test_the_library_keeps_nothing_of_an_evaluation():
    # In a process of its own, because another test's import of htcondor2 would hide the leak.
    kept = subprocess.check_output([sys.executable, "-c", COUNT_BYTES_KEPT])

    assert int(kept) < 10_000


def test_the_sandbox_loads_no_numpy():
    program = "import sys, negotiator.matching.single.sandbox_child; sys.exit('numpy' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
