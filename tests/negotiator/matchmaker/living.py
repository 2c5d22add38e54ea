"""Lets a modelled pool live through cycles and refills, a second at a time."""

import random
from collections import Counter

from negotiator.lab.model.schedds import user_of

CYCLE_SECONDS = 60


def live(pool, seconds):
    """Gives the seconds that have passed, after the negotiator has acted in each."""
    for second in range(seconds):
        if second % CYCLE_SECONDS == 0:
            pool.cycle(follow_up=False)
        elif pool.wants_refill:
            pool.refill()
        yield second
        pool.wait(1)


def cores(pool):
    """In use, by submitter."""
    held = Counter()
    for tenant in pool.tenants():
        held[user_of(tenant.job)] += tenant.slot.integer("Cpus")
    return held


def mean_cores(pool, seconds, after=0):
    total = sum((cores(pool) for second in live(pool, seconds) if second >= after), Counter())
    return {name: held / (seconds - after) for name, held in total.items()}


def flood(pool, user, count=400, shortest=10, longest=30, **attributes):
    draw = random.Random(user).randint
    return pool.submit(user, count, seconds=[draw(shortest, longest) for _ in range(count)], **attributes)
