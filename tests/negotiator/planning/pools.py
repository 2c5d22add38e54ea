"""Modelled pools for the planner's tests: a builder, and generators for the properties."""

from hypothesis import strategies as st

from negotiator.config.config import Config
from negotiator.lab.model.pool import ModelPool

VCS = {
    "GROUP_NAMES": "GROUP_VCS, GROUP_VCS.DESIGN_SINGLE, GROUP_VCS.DESIGN_LIST, GROUP_VCS.SINGLE, GROUP_VCS.LIST",
    "GROUP_QUOTA_group_vcs": 13,
    **{f"GROUP_QUOTA_group_vcs.{name}": quota for name, quota in [("design_single", 4), ("design_list", 1)]},
    **{f"GROUP_QUOTA_group_vcs.{name}": quota for name, quota in [("single", 5), ("list", 3)]},
    **{f"GROUP_ACCEPT_SURPLUS_group_vcs.{name}": True for name in ("design_single", "design_list", "single", "list")},
}
UNDER_DISPLACES_OVER = (
    "(SubmitterGroupResourcesInUse < SubmitterGroupQuota) && (RemoteGroupResourcesInUse > RemoteGroupQuota)"
)


class Pool(ModelPool):
    def __init__(self, static=0, pslots=(), **knobs):
        super().__init__(Config({name: str(value) for name, value in knobs.items()}))
        self.add_slots(static)
        for cpus in pslots:
            self.add_slots(cpus=cpus, partitionable=True)

    def run(self, cycles, seconds=60):
        for _ in range(cycles):
            self.cycle()
            self.wait(seconds)
        return self

    def set(self, user, **attributes):
        self.matchmaker.ledger.assign(f"{user}@test", **attributes)

    def users(self, names, jobs=20, **attributes):
        for name in names:
            self.submit(name, jobs, **attributes)
        return self

    def counts(self):
        return sorted(self.running().values(), reverse=True)


def groups(quotas, kind="", **knobs):
    return {"GROUP_NAMES": ",".join(quotas), **{f"GROUP_QUOTA_{kind}{g}": q for g, q in quotas.items()}, **knobs}


def reason(plan):
    (rejection,) = plan.rejections
    return rejection.reason


GROUP_NAMES = ["a", "b", "a.x", "a.y", "b.x", "a.x.p"]
WEIGHTS = ["1", "0.1", "0.25", "1.5", "0.7", "3"]


@st.composite
def trees(draw):
    knobs = {"GROUP_NAMES": ",".join(names := GROUP_NAMES[: draw(st.integers(0, 6))])}
    for name in names:
        if draw(st.booleans()):
            knobs[f"GROUP_QUOTA_{name}"] = draw(st.sampled_from([0, 1, 2.5, 4, 7, 30]))
        else:
            knobs[f"GROUP_QUOTA_DYNAMIC_{name}"] = draw(st.sampled_from([0.05, 0.16, 0.3, 0.5, 0.9]))
        knobs[f"GROUP_ACCEPT_SURPLUS_{name}"] = draw(st.booleans())
    return knobs | {"NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": draw(st.booleans())}


users = st.builds("{}{}".format, st.sampled_from(["", *(f"{name}." for name in GROUP_NAMES)]), st.sampled_from("uvw"))
slot_kinds = st.fixed_dictionaries(
    {
        "count": st.integers(1, 4),
        "cpus": st.sampled_from([1, 1, 2, 4, 8]),
        "partitionable": st.booleans(),
        "Speed": st.sampled_from(["1", "2", "2.5", "undefined"]),
    },
    optional={"Start": st.just("TARGET.Project =!= 2"), "Rank": st.just("TARGET.Project =?= 1")},
)
job_kinds = st.fixed_dictionaries(
    {
        "user": users,
        "count": st.integers(1, 12),
        "seconds": st.sampled_from([20, 90, 10**6]),
        "schedd": st.integers(1, 2),
        "JobPrio": st.sampled_from(["0", "0", "5", "9"]),
        "RequestCpus": st.sampled_from(["1", "1", "1", "2", "3"]),
        "Project": st.sampled_from(["0", "0", "1", "2"]),
    },
    optional={
        "RequestMemory": st.sampled_from(["1024", "3072"]),
        "ConcurrencyLimits": st.sampled_from(['"lic"', '"LIC:2"', '"db.one:0.5"', '"lic,db.one"']),
        "Requirements": st.sampled_from(["TARGET.Speed >= 2", "TARGET.SlotID % 2 == 0", "false"]),
        "Rank": st.sampled_from(["TARGET.Speed", "-TARGET.SlotID", "TARGET.SlotID > 2"]),
    },
)


@st.composite
def busy_pools(draw, slot_kinds=slot_kinds, **knobs):
    """A pool that has run for some cycles, with new jobs waiting."""
    drawn = {
        "SLOT_WEIGHT": f"Cpus * {draw(st.sampled_from(WEIGHTS))}",
        "LIC_LIMIT": draw(st.integers(0, 5)),
        "CONCURRENCY_LIMIT_DEFAULT_db": 1.5,
        "USE_GLOBAL_JOB_PRIOS": draw(st.booleans()),
        "PREEMPTION_REQUIREMENTS": draw(st.booleans()),
        "ALLOW_PSLOT_PREEMPTION": draw(st.booleans()),
    }
    pool = Pool(**draw(trees()) | drawn | knobs)
    for kind in draw(st.lists(slot_kinds, min_size=1, max_size=4)):
        pool.add_slots(**kind)
    for _ in range(draw(st.integers(1, 3))):
        pool.run(1)
        for kind in draw(st.lists(job_kinds, min_size=1, max_size=4)):
            if not pool.matchmaker.ledger.number(f"{kind['user']}@test", "PriorityFactor"):
                pool.set(kind["user"], PriorityFactor=draw(st.sampled_from([1000.0, 1000.0, 300.0, 7000.0])))
                pool.set(
                    kind["user"], Ceiling=draw(st.sampled_from([-1, -1, 3])), Floor=draw(st.sampled_from([0, 0, 2]))
                )
            pool.submit(**kind)
    return pool
