"""SlotTable gives the answers that the library gives on whole ads."""

import numpy as np
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from negotiator.matching.single.evaluate import evaluate
from negotiator.matching.table import EvaluationCache, Side, SlotTable, Tables
from protocol.ad import Ad
from tests.negotiator.matching.naive import NaiveTable

NOW = 1_800_000_000
NAMES = ["a", "B", "c", "D"]
INTEGERS = ["0", "1", "-1", "2", "7", "-7", "9007199254740993", "9223372036854775807", "-9223372036854775808"]
REALS = ["0.0", "-0.0", "1.0", "2.5", "9007199254740992.0", "1e308", "-1e308", 'real("nan")', 'real("inf")']
STRINGS = ['""', '"x"', '"X"', '"y,x"', '"1"', '"a"', '"B + 1"', '"é"', '"É"', r'"q\"\n"', '"\udce9"']
WORDS = ["true", "FALSE", "undefined", "error"]
COMPOUNDS = ["{}", '{1,"x"}', "{a, 2}", "{[a = 1], [c = 2]}", "[a = 2; c = B]", "absTime(9)"]
BINARY = "+ - * / % < <= > >= == != =?= =!= is isnt && || && || & | ^".split()  # noqa: SIM905
PLAIN = ["+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "&&", "||"]
PATTERNS = [
    *(f"{{}} {operator} {{}}" for operator in BINARY),
    *(f"({{}} {operator} {{}})" for operator in BINARY),
    *("!{}", "-{}", "- {}", "+{}", "~{}", "({} ? {} : {})", "({}) ?: ({})", "a ?: ({})", "({})[0]", "({}).c"),
    *("ifThenElse({}, {}, {})", "isUndefined({})", "isError({})", "isString({})", "int({})", "real({})", "floor({})"),
    *("strcat({}, {})", "string({})", "size({})", "member({}, {})", "stringListMember({}, {})", "regexp({}, {})"),
    *("split({})", "max({{{}, {}}})", "eval({})", "toUpper({})"),
    *("noSuchFunction({})", "substr({}, 1)"),
]

# Never in an ad, where they could refer to themselves and crash the oracle. The first argument is in brackets because
# after a bare name that neither ad has, the library goes on with MY and TARGET swapped.
WALKERS = ["sum(evalInEachContext(({}), {{[a = 1], [c = 2]}}))", "countMatches(({}), {{{}, [a = 0]}})"]
LITERALS = INTEGERS + REALS + STRINGS + WORDS * 2
REFERENCES = [scope + name for scope in ("", "", "MY.", "target.") for name in NAMES]
REFERENCES += ["time()", "CurrentTime", "TARGET.CurrentTime", "other.a", "Missing"]

quick = settings(max_examples=100, derandomize=True, deadline=None, phases=[Phase.generate])
# Drawing each choice from Hypothesis would take far longer than the evaluation under test.
randoms = st.randoms(use_true_random=True)


def expression_from(rng, depth=3, leaves=REFERENCES * 2 + LITERALS + COMPOUNDS):
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(leaves)
    pattern = rng.choice(PATTERNS)
    return pattern.format(*(expression_from(rng, depth - 1, leaves) for _ in range(pattern.count("{}"))))


def amounts_from(rng, count):
    return {name.lower(): rng.choice([0, 1, 3, -2, 4.5, 0.1, 2**53 + 1, 1e300]) for name in rng.sample(NAMES, count)}


def ads_from(rng, count, note=note):
    """Ads that share a few texts for each attribute, some of them of one shape."""
    attributes = [{} for _ in range(count)]
    for name in [*NAMES, "Requirements"]:
        shape = expression_from(rng, 2, REFERENCES + ["@"] * 20)
        literals = rng.choices(rng.choice([LITERALS, INTEGERS + REALS]), k=3)
        variants = [shape.replace("@", text) for text in literals]
        formulas = [expression_from(rng, 2) for _ in range(2)]
        odd = [None, rng.choice([None, "1 +", *COMPOUNDS])]
        choices = rng.choice([literals, literals, literals + odd, variants, literals + variants + formulas + odd])
        for ad in attributes:
            if (text := rng.choice(choices)) is not None:
                ad[name] = text
    note(ascii(attributes))
    return [Ad(ad) for ad in attributes]


def same(a, b):
    """Tells 1 from 1.0 from true, and takes NaN as equal to itself."""
    return repr(a) == repr(b)


def assert_same_answers(table, oracle, expression, job, rows=None):
    note(ascii((expression, dict(job))))
    assert table.matches(job, rows).tolist() == oracle.matches(job, rows).tolist()
    for my in Side:
        assert same(table.values(expression, job, rows, my=my), oracle.values(expression, job, rows, my=my))
        for method in ("numbers", "truths"):
            ours, theirs = (getattr(each, method)(expression, job, rows, my=my) for each in (table, oracle))
            assert same(ours.tolist(), theirs.tolist())


def test_every_operator_and_function_agrees_on_every_pair_of_values():
    values = INTEGERS + REALS + STRINGS + WORDS + COMPOUNDS + ["relTime(5)"]
    slots = [Ad({"x": x, "y": y}) for x in values for y in values]
    table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)

    for pattern in dict.fromkeys(PATTERNS[len(BINARY) :] + WALKERS):
        expression = pattern.format("x", "y", "x")
        ours, theirs = table.values(expression, None), oracle.values(expression, None)
        wrong = [(dict(slot), a, b) for slot, a, b in zip(slots, ours, theirs, strict=True) if not same(a, b)]
        assert (expression, wrong[:3]) == (expression, [])
        errors = f"isError({expression})"
        assert (errors, table.values(errors, None)) == (errors, oracle.values(errors, None))


def test_every_operator_agrees_between_a_column_and_each_value_of_a_job():
    values = INTEGERS + REALS + STRINGS + WORDS
    slots = [Ad({"x": x}) for x in values]
    table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)

    for job in (Ad({"y": y}) for y in values):
        for operator in set(BINARY):
            for expression in (f"x {operator} y", f"y {operator} x", f"y {operator} y", f"7 {operator} y"):
                assert same(table.values(expression, job), oracle.values(expression, job)), (expression, job["y"])


@quick
@given(randoms)
def test_jobs_in_turn_get_the_library_s_answers(rng):
    slots, jobs, asked = ads_from(rng, 6), ads_from(rng, 3), [expression_from(rng) for _ in range(2)]
    table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)
    asked.append(rng.choice(WALKERS).format(expression_from(rng, 1), rng.choice(REFERENCES)))
    some_rows = np.array([1, 2, 5])

    for job in [*jobs, jobs[0]]:
        for expression in asked:
            assert_same_answers(table, oracle, expression, job)
            assert_same_answers(table, oracle, expression, job, some_rows)


@quick
@given(randoms)
def test_no_answer_is_stale_after_an_assignment(rng):
    slots, jobs, expression = ads_from(rng, 4), ads_from(rng, 1), expression_from(rng)
    table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)

    for _ in range(3):
        assert_same_answers(table, oracle, expression, jobs[0])
        name, rows = rng.choice([*NAMES, "Missing"]), np.array(sorted(rng.sample(range(4), rng.randrange(5))), np.intp)
        texts = rng.choice([rng.choice(LITERALS), expression_from(rng), rng.choices(LITERALS, k=len(rows))])
        note(ascii((name, rows, texts)))
        table.assign(name, rows, texts)
        oracle.assign(name, rows, texts)

    assert_same_answers(table, oracle, expression, jobs[0])


@quick
@given(randoms)
def test_no_answer_is_stale_when_slots_come_change_and_go_between_cycles(rng):
    slots, jobs, expression, tables = ads_from(rng, 7), ads_from(rng, 1), expression_from(rng), Tables()

    for now in range(NOW, NOW + 3):
        table = tables(slots, now)
        assert_same_answers(table, NaiveTable(slots, now), expression, jobs[0])
        table.assign(rng.choice(NAMES), None, rng.choice(LITERALS))
        slots = rng.sample([*slots[rng.randrange(3) :], *ads_from(rng, rng.randrange(2))], k=len(slots) - 2)
        slots += [rng.choice(slots).without(rng.sample(NAMES, 1)), slots[0].updated({NAMES[0]: expression_from(rng)})]


@quick
@given(randoms)
def test_single_slots_get_the_library_s_answers_from_a_cache_that_outlives_the_table(rng):
    slots, jobs, expression = ads_from(rng, 3), ads_from(rng, 2), expression_from(rng)
    changes = amounts_from(rng, rng.randrange(3))
    cache = EvaluationCache()

    for now in (NOW, NOW + 60):
        table, oracle = SlotTable(slots, now, cache), NaiveTable(slots, now)
        for job in jobs:
            for row, slot in enumerate(slots):
                assert table.matches_one(job, row, changes) == oracle.matches_one(job, row, changes)
                assert same(evaluate(expression, slot, job, now), oracle.value(expression, job, row))
                ours, theirs = (t.value(expression, job, row, my=Side.JOB, changes=changes) for t in (table, oracle))
                assert same(ours, theirs)


@quick
@given(randoms)
def test_a_slot_with_changes_gets_the_library_s_answers_once_the_whole_table_has_been_asked(rng):
    numbers = INTEGERS + REALS[:6] + ["3", "4.5", "true"] * 5

    def plain(depth, leaves):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(leaves)
        return f"({plain(depth - 1, leaves)} {rng.choice(PLAIN)} {plain(depth - 1, leaves)})"

    def ad_from(requirements):
        texts = {name: plain(rng.choice([0, 0, 0, 1]), numbers + NAMES) for name in rng.sample(NAMES, 3)}
        return Ad(texts | {"Requirements": requirements.replace("@", rng.choice(numbers))})

    policies = [" && ".join(plain(1, [*REFERENCES[:8], "@"]) for _ in range(2)) for _ in range(3)]
    slots, expression = [ad_from(rng.choice(policies[:2])) for _ in range(5)], plain(2, REFERENCES + numbers)
    table, oracle = SlotTable(slots, NOW), NaiveTable(slots, NOW)
    assert_same_answers(table, oracle, expression, ad_from("true"))

    for job in (ad_from("true"), ad_from(policies[2]), *ads_from(rng, 1)):
        for row, my in enumerate(rng.choices(list(Side), k=5)):
            changes = amounts_from(rng, 2)
            note(ascii((dict(slots[row]), changes, dict(job), expression)))
            assert table.matches_one(job, row, changes) == oracle.matches_one(job, row, changes)
            ours, theirs = (each.value(expression, job, row, my=my, changes=changes) for each in (table, oracle))
            assert same(ours, theirs)


@quick
@given(randoms)
def test_explanations_count_what_the_library_counts(rng):
    slots, jobs = ads_from(rng, 6), ads_from(rng, 1)
    clauses = SlotTable(slots, NOW).explain(jobs[0])

    assert clauses == NaiveTable(slots, NOW).explain(jobs[0])
    assert clauses[-1].remaining == NaiveTable(slots, NOW).matches(jobs[0]).sum()


@quick
@given(randoms)
def test_an_attribute_that_is_not_read_changes_nothing(rng):
    slots, jobs, expression, text = ads_from(rng, 4), ads_from(rng, 1), expression_from(rng), rng.choice(LITERALS)
    reads = SlotTable(slots, NOW).reads(expression, jobs[0])
    unread = {name: text for name in NAMES if name.lower() not in reads}

    before = NaiveTable(slots, NOW).values(expression, jobs[0])
    after = NaiveTable([slot.updated(unread) for slot in slots], NOW).values(expression, jobs[0].updated(unread))

    assert "eval(" in repr([expression, *map(dict, slots + jobs)]) or same(before, after)
