"""The changes that an administrator can make to the ledger, with their checks."""

from negotiator.accounting.ledger import LEASABLE, Ledger, is_storable
from negotiator.accounting.rules import SMALLEST_FACTOR
from negotiator.accounting.table import CUSTOMER

_LARGEST = 1e100
"""Far above real use, and small enough that a priority times a factor stays finite."""

_LOWEST = {"Ceiling": -1, "Floor": 0, "PriorityFactor": SMALLEST_FACTOR}
_WORDS = {"Ceiling": "ceiling", "Floor": "floor", "PriorityFactor": "priority-factor"}


class RefusedChange(Exception):
    """The change was not made; the message says why."""


def set_value(ledger: Ledger, name: str, attribute: str, value: float) -> None:
    _check(name, value)
    ledger.assign(name, **{attribute: max(value, SMALLEST_FACTOR) if attribute == "PriorityFactor" else value})


def reset_usage(ledger: Ledger, name: str, now: float) -> None:
    """Forget the accumulated usage. The priority stays."""
    _check(name)
    ledger.assign(name, AccumulatedUsage=0.0, WeightedAccumulatedUsage=0.0, BeginUsageTime=int(now))


def reset_all_usage(ledger: Ledger, now: float) -> None:
    for name in filter(is_storable, ledger.names()):
        reset_usage(ledger, name, now)


def delete(ledger: Ledger, name: str) -> None:
    """Remove a record. That of a configured group starts afresh."""
    ledger.table.destroy(CUSTOMER + name)
    ledger.enrol(group.name for group in ledger.rules.groups)


def start_lease(ledger: Ledger, name: str, attribute: str, value: float, seconds: int, now: float) -> None:
    """Set a ceiling, floor or factor for a time, after which the present value returns."""
    _check(name, value)
    if seconds <= 0:
        raise RefusedChange("lease duration must be positive")
    if value < _LOWEST[attribute]:
        raise RefusedChange(f"{_WORDS[attribute]} must be at least {_LOWEST[attribute]:g}")
    ledger.expire_leases(now)
    if expiry := int(ledger.number(name, f"{attribute}LeaseExpiration")):
        raise RefusedChange(f"{_WORDS[attribute]} lease for {name} is already in effect (expires at {expiry})")
    ledger.enrol([name])
    typed = LEASABLE[attribute]
    lease = {
        f"{attribute}PreLeaseValue": typed(ledger.number(name, attribute, _LOWEST[attribute])),
        f"{attribute}LeaseExpiration": int(now) + seconds,
        attribute: typed(value),
    }
    ledger.assign(name, **lease)


def cancel_lease(ledger: Ledger, name: str, attribute: str) -> None:
    if not ledger.number(name, f"{attribute}LeaseExpiration"):
        raise RefusedChange(f"no {_WORDS[attribute]} lease in effect for {name}")
    ledger.end_lease(name, attribute)


def _check(name: str, value: float = 0) -> None:
    if not is_storable(name):
        raise RefusedChange(
            f"the name {name!r} is empty, has white space or control characters, or ends in a backslash"
        )
    if not abs(value) <= _LARGEST:
        raise RefusedChange(f"the value {value} is not between -{_LARGEST:g} and {_LARGEST:g}")
