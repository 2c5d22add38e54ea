"""Between cycles: what refills do, and what they cost the collector and the schedds."""

from tests.negotiator.daemon.cycle.schedd import fall_silent


def count_queries(pool):
    queries = []
    pool.collector.before_answer = queries.append
    return queries


def test_a_freed_slot_is_matched_again_within_seconds_and_that_is_no_cycle(pool):
    pool.configure(NEGOTIATOR_CLAIM_LEASE=1)
    pool.add_slots(cpus=2, partitionable=True)
    pool.submit("a", 2, seconds=10)
    pool.cycle()
    pool.submit("b", 2)
    pool.cycle()
    rejections = len(pool.schedds[1].rejections)

    pool.live(15)

    assert pool.running() == pool.charged() == {"b": 2}
    assert pool.log.count("---------- Started Negotiation Cycle ----------") == 1
    assert [each for each in pool.schedds[1].rejections[rejections:] if "jobs are waiting" not in each] == []


def test_a_startd_is_not_told_of_a_match_for_a_job_that_was_removed_a_moment_ago(pool):
    pool.configure(NEGOTIATOR_INFORM_STARTD=True)
    pool.add_slots(1, StartdIpAddr='"not an address"')
    running = pool.submit("a")
    pool.cycle()
    pool.wait(20)
    waiting = pool.submit("b")
    pool.cycle()
    pool.remove(waiting)
    pool.remove(running)

    pool.live(5)

    assert [match.owner for match in pool.matches] == ["a@test"]
    assert not any("MATCH_INFO" in line for line in pool.log)


def test_while_no_job_waits_nobody_is_asked(pool):
    pool.add_slots(4)
    pool.submit("a", 2)
    pool.cycle()
    pool.live(90)
    queries, conversations = count_queries(pool), len(pool.schedds[1].headers)

    pool.live(60)

    assert (queries, len(pool.schedds[1].headers)) == ([], conversations)


def test_while_jobs_wait_in_a_quiet_pool_only_the_collector_is_asked_and_seldom(pool):
    pool.add_slots(1)
    pool.submit("a", 5)
    pool.cycle()
    pool.live(125)
    queries, conversations = count_queries(pool), len(pool.schedds[1].headers)

    pool.live(60)

    assert 0 < len(queries) <= 31
    assert len(pool.schedds[1].headers) == conversations


def test_a_stalled_schedd_does_not_keep_freed_slots_from_another(pool):
    pool.configure(NEGOTIATOR_CLAIM_LEASE=1, NEGOTIATOR_TIMEOUT=60)
    pool.add_slots(4)
    pool.submit("holder", 4, seconds=[10, 12, 25, 25])
    pool.cycle()
    pool.submit("a", 9)
    pool.submit("b", 9, schedd=2)
    pool.cycle()
    pool.schedds[1].before_header = fall_silent

    pool.live(30)

    assert pool.running() == {"b": 3}


def test_refills_serve_no_submitter_that_a_new_constraint_leaves_out(pool):
    pool.configure(NEGOTIATOR_CLAIM_LEASE=1)
    pool.add_slots(1)
    pool.submit("a", 2, seconds=10)
    pool.cycle()

    pool.configure(NEGOTIATOR_SUBMITTER_CONSTRAINT="false")
    pool.live(15)

    assert not pool.running()
