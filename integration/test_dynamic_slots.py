"""Under default preemption, dynamic slots are fetched in brief unless their Rank could prefer another job."""

from integration.administration import records
from integration.asking import ask
from integration.steering import BRISK, busy_slots, hosts, rejection
from negotiator.lab.layout import pslot

ONLY_NODE2_RANKS = "STARTD2.RANK = TARGET.Favoured =?= true\n"


def test_they_are_charged_explained_and_recorded_and_yield_to_rank(make_pool, release):
    pool = make_pool(release, slots=[pslot(2), pslot(2, startd=2)], config=BRISK + ONLY_NODE2_RANKS)
    pool.submit("old", 4)
    busy_slots(pool, 4)
    waiting = pool.submit("new", 2)
    pool.wait_for_submitters()
    pool.wait_for_cycles(2)

    assert "matching slots are in use: the submitter holds 0 of" in rejection(pool, waiting)
    assert records(pool, "WeightedResourcesUsed")["old@test"] == ["4.0"]
    assert ask(pool, "why", f"{waiting}.0")["candidate_slots"] == 4

    ask(pool, "record", "--output", "cycle.json")
    assert ask(pool, "replay", "cycle.json")["reproduces_live_plan"] is True
    allowed = ask(pool, "replay", "cycle.json", "--set", 'PREEMPTION_REQUIREMENTS = regexp("node1", Name)')
    assert [match["slot"].split("@")[1] for match in allowed["gained"]] == ["node1"] * 2
    assert allowed["warnings"] == []

    pool.submit("favoured", 4, **{"My.Favoured": True})
    pool.wait_for(lambda: hosts(pool) == {("old", "node1"): 2, ("favoured", "node2"): 2}, "rank preemption")
