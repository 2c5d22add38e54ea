import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from negotiator.config.config import Config, ConfigError
from negotiator.config.policy import policy_from
from negotiator.insight.recording import reader, writer
from negotiator.insight.recording.knobs import policy_knobs
from negotiator.insight.recording.reader import RecordingError, read
from negotiator.insight.recording.replay import replay
from negotiator.planning import planner
from tests.negotiator.insight.cycles import recorded
from tests.negotiator.planning.pools import Pool, busy_pools, groups

RELEASED = Path(__file__).with_name("recording-v1.json").read_bytes()
"""As release 0.1 wrote it, with something in every field. Never write it anew: people have files like it."""


@pytest.fixture(scope="module")
def recording():
    return recorded(Pool(static=6, LIC_LIMIT=9, **groups({"a": 2, "b": 3})).users(["a.ann", "b.bob"]))


def test_a_recording_of_the_released_format_gives_the_plan_that_it_holds():
    result = replay(read(RELEASED), {})

    assert (len(result.matches), result.gained, result.lost) == (2, [], [])
    assert [each.kind for each in result.waiting] == ["quota_reached", "limit_reached", "out_of_time"]


def within(newer, older):
    """Without the keys that later releases have added."""
    if isinstance(older, dict):
        return {key: within(newer[key], value) for key, value in older.items()}
    return [within(*pair) for pair in zip(newer, older, strict=True)] if isinstance(older, list) else newer


def test_a_recording_of_the_released_format_is_written_back_as_it_was():
    stored = read(RELEASED)
    policy = policy_from(Config(stored.document.knobs))
    snapshot = stored.snapshot(policy.weighing)
    plan = planner.plan(snapshot, policy, has_time_for=lambda request: request not in stored.late)

    written = json.loads("".join(writer.write(snapshot, stored.document.knobs, plan)))
    released = json.loads(RELEASED)
    assert within(written, released) == released


@settings(max_examples=40, phases=[Phase.generate])
@given(busy_pools(), st.booleans())
def test_a_replay_equals_the_live_plan(pool, matches_in_flight):
    if matches_in_flight:
        pool.cycle()

    assert replay(read(recorded(pool, collector_lags=matches_in_flight)), {}).reproduces_live_plan is True


def test_a_replay_runs_out_of_time_where_the_live_plan_did():
    pool = Pool(static=4).users(["ann", "bob"])
    pool.cycle()
    live = planner.plan(pool.snapshot, pool.policy, has_time_for=lambda request: request.submitter == "bob@test")

    result = replay(read("".join(writer.write(pool.snapshot, {}, live)).encode()), {})

    assert result.reproduces_live_plan is True
    assert {match.submitter for match in result.matches} == {"bob@test"}


def test_odd_text_survives():
    pool = Pool()
    pool.add_slots(Odd='"\udcff\\"\n"', Start="size(Odd) > 0")

    result = replay(read(recorded(pool.users(['a"b \udcfe'], jobs=1))), {})

    assert (result.reproduces_live_plan, result.matches[0].submitter) == (True, 'a"b \udcfe@test')


def test_no_secret_and_no_foreign_knob_is_recorded():
    pool = Pool(SEC_PASSWORD="hush", OTHER_DAEMONS_LIMIT="hush hush")
    claim = '"<10.0.0.1:9618>#1700000000#7#hush"'
    pool.add_slots(ClaimId='"hush"', _condor_PrivKey='"hush"', ChildPublicClaimIds='{"hush"}', Copy='"plain"')
    pool.add_slots(ClaimId='"hush"', _condor_PrivKey='"hush"', ChildPublicClaimIds='{"hush"}', Copy=claim)
    pool.submit("ann", TransferKey='"hush"', Environment='"TOKEN=eyJhbGciOiJI.eyJhush.hush"')

    assert b"hush" not in recorded(pool)


def test_a_changed_quota_shows_who_gains_and_what_binds_then(recording):
    result = replay(read(recording), {"group_quota_A": "3", "GROUP_QUOTA_b": "1"})

    changes = {each.submitter: (each.before.matches, each.after.matches) for each in result.submitters}
    assert changes == {"a.ann@test": (2, 3), "b.bob@test": (3, 1)}
    assert len(result.gained) - len(result.lost) == -1
    assert result.submitters[1].after.binding == "quota b 1/1"
    assert result.changes[0].recorded == "2"


def test_a_changed_slot_weight_weighs_the_slots_anew(recording):
    result = replay(read(recording), {"FORCE_NEGOTIATOR_SLOT_WEIGHT": "true", "SLOT_WEIGHT": "0.5"})

    assert [match.weight for match in result.matches] == [0.5] * 6


@pytest.mark.parametrize(
    ("knob", "value", "message"),
    [
        ("PREEMPTION_REQUIREMENT", "true", "did you mean PREEMPTION_REQUIREMENTS"),
        ("LIC_LIMITS", "1", "did you mean LIC_LIMIT"),
        ("NONSENSE", "1", "NONSENSE is no knob"),
        ("GROUP_QUOTA_c", "1", "GROUP_NAMES has no group c"),
        ("NEGOTIATOR_INTERVAL", "1", "does not enter this plan"),
        ("GROUP_QUOTA_a", "many", "GROUP_QUOTA_a = many: not a number"),
        ("LIC_LIMIT", "1,5", "LIC_LIMIT = 1,5: not a number"),
        ("PREEMPTION_RANK", "((", "not a ClassAd expression"),
        ("GROUP_NAMES", "$(GROUP_NAMES), c", "macros are not expanded"),
        ("GROUP_NAMES", "a, b, c.d", "lacks the parent of group c.d"),
    ],
)
def test_a_knob_that_would_be_ignored_or_misread_is_an_error(recording, knob, value, message):
    with pytest.raises(ConfigError, match=message):
        replay(read(recording), {knob: value})


def test_allowing_preemption_warns_of_slots_that_were_recorded_in_brief():
    pool = Pool(pslots=[2]).users(["old"], jobs=2).run(1).users(["new"])
    pool.cycle()
    slots = [
        each._replace(ad=each.ad.without(["Requirements"])) if each.rank_is_unbeatable else each
        for each in pool.snapshot.slots
    ]
    stored = "".join(writer.write(replace(pool.snapshot, slots=slots), policy_knobs(pool.config), None)).encode()

    (only,) = replay(read(stored), {"PREEMPTION_REQUIREMENTS": "true"}).warnings

    assert only.startswith("2 claimed slots could not be preempted then")


@pytest.mark.parametrize(
    ("knob", "value", "warning"),
    [
        ("MATLAB_LIMIT", "1", "no recorded job holds or asks for the limit matlab"),
        ("NEGOTIATOR_PRE_JOB_RANK", "TARGET.Urgency + Cpus + SubmitterUserPrio", "no recorded slot or request has Urg"),
    ],
)
def test_a_change_that_the_recording_cannot_show_is_warned_of(recording, knob, value, warning):
    (only,) = replay(read(recording), {knob: value}).warnings

    assert only.startswith(warning)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tree: tree.update(format="other"), "not a recording"),
        (lambda tree: tree.update(version=2), "format version 2, and this release reads 1"),
        (lambda tree: tree.pop("slots"), "slots: Field required"),
        (lambda tree: tree["slots"][1].update(like=5), "slots.1.like: it names no earlier ad"),
        (lambda tree: tree["slots"][1]["attributes"].update(Cpus=4), "slots.1.attributes.Cpus"),
        (lambda tree: tree["slots"][1]["attributes"].clear(), "two have the same name"),
        (lambda tree: tree["requests"][0].update(count=0), "requests: a number is out of range"),
        (lambda tree: tree["standings"].clear(), "there is none for a.ann@test"),
        (lambda tree: tree["standings"]["a.ann@test"].update(priority=0), "a priority is not a positive number"),
        (lambda tree: tree["knobs"].update(GROUP_QUOTA_a="x"), "knobs: GROUP_QUOTA_a = x"),
    ],
)
def test_a_damaged_recording_names_the_place(recording, damage, message):
    tree = json.loads(recording)
    damage(tree)

    with pytest.raises(RecordingError, match=message):
        replay(read(json.dumps(tree).encode()), {})


@pytest.mark.parametrize("data", [b"", b"\xff\x00\x01", b"[" * 10**6, b'{"format": '], ids=len)
def test_what_is_not_json_is_refused(data):
    with pytest.raises(RecordingError, match="not JSON"):
        read(data)


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from leaves(value) if isinstance(value, dict | list) and value else [(tree, key)]


@pytest.mark.parametrize(
    "odd", [None, -1, 0, 10**400, 1e308, 5e-324, float("nan"), "", "\ud800\0", "1e999"], ids=lambda odd: ascii(odd)[:9]
)
def test_an_odd_value_anywhere_is_planned_or_refused(odd):
    pool = Pool(pslots=[2], LIC_LIMIT=1, **groups({"a": 1})).users(["a.ann", "bob"], jobs=2, ConcurrencyLimits='"lic"')
    pool.cycle()
    tree = json.loads(recorded(pool, collector_lags=True))
    for parent, key in leaves(tree):
        sound, parent[key] = parent[key], odd
        with suppress(RecordingError):
            assert replay(read(json.dumps(tree).encode()), {}).time >= 0
        parent[key] = sound


def test_a_short_file_that_describes_too_much_is_refused_before_it_is_expanded(recording):
    tree = json.loads(recording)
    wide = {f"A{number}": "1" for number in range(20_000)}
    copies = reader.MOST_ATTRIBUTES // len(wide)
    tree["slots"] = [{"like": None, "attributes": wide}] + [{"like": 0, "attributes": {}}] * copies

    with pytest.raises(RecordingError, match="attributes in all"):
        read(json.dumps(tree).encode())
