"""What the tests of faults look at."""

from collections import Counter


def claims(pool):
    """By the slots' ads, since a stopped schedd would not answer condor_q."""
    return Counter(
        ad["AccountingGroup"] for ad in pool.ads("Machine", "AccountingGroup", constraint='Activity == "Busy"')
    )


def first_cycle(pool, containing):
    pool.wait_for(pool.cycles, "the first cycle")
    return [line for line in pool.log().partition("Finished Negotiation Cycle")[0].splitlines() if containing in line]


def held_by(pool, user):
    answer = pool.run("condor_userprio", "-getreslist", f"{user}@test").stdout
    return int(answer.partition("Number of Resources Used:")[2])
