"""A running pool goes from stock to us and back, by the steps of docs/switching.md."""

from integration.administration import NAMED, negotiator_ad, records, turn_off, turn_on, userprio
from negotiator.lab.layout import pslot, static

CONFIG = f"""{NAMED}
PRIORITY_HALFLIFE = 1e99
GROUP_NAMES = Physics, Physics.hep
GROUP_QUOTA_Physics = 4
GROUP_QUOTA_Physics.hep = 4
"""
KEPT = ("Priority", "PriorityFactor", "Floor", "Ceiling", "ResourcesUsed", "WeightedResourcesUsed", "BeginUsageTime")


def books(pool):
    """What must not change, as the negotiator and the collector each report it."""
    direct = records(pool, *KEPT)
    numbers = {
        name: [0.0 if text == "undefined" else round(float(text), 3) for text in direct[name]] for name in direct
    }
    return numbers, userprio(pool, "-priority").splitlines()[1:]


def usage(pool):
    accumulated = records(pool, "WeightedAccumulatedUsage")
    return [float(accumulated[name][0]) for name in ("Physics.hep.ann@test", "bob@test")]


def runs(pool):
    return pool.jobs("RemoteHost", "NumShadowStarts", "ShadowBday", constraint="JobStatus == 2")


def test_no_job_is_disturbed_and_the_priorities_agree_throughout(make_pool, release):
    pool = make_pool(release, negotiator="stock", slots=[static(2), pslot(6)], config=CONFIG)
    negotiator_ad(pool)
    for edit in ("-setfactor bob@test 12.5", "-setprio bob@test 40", "-setceiling bob@test 9", "-setfloor bob@test 1"):
        userprio(pool, edit)
    pool.submit("Physics.hep.ann", request_cpus=2)
    pool.submit("bob", 2)
    pool.wait_for_running({"Physics.hep.ann": 1, "bob": 2})
    pool.wait_for(lambda: len(pool.ads("Machine", "Name", constraint='Activity == "Busy"')) == 3)
    pool.wait_for_cycles(2)
    before, started, used = books(pool), runs(pool), usage(pool)
    assert before[0]["bob@test"][:6] == [500, 12.5, 1, 9, 2, 2]

    for which in ("ours", "stock"):
        turn_off(pool)
        turn_on(pool, which)
        assert books(pool) == before
        assert runs(pool) == started
        assert all(now > then for now, then in zip(usage(pool), used, strict=True))
        used = usage(pool)

    assert "FIXING" not in pool.log().rpartition("STARTING UP")[2]
    pool.submit("cy")
    pool.wait_for_running({"Physics.hep.ann": 1, "bob": 2, "cy": 1})
