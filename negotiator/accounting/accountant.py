"""The ledger together with the journal that keeps it."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from negotiator.accounting.journal import Journal, JournalError
from negotiator.accounting.ledger import Ledger
from negotiator.accounting.rules import AccountingRules
from negotiator.accounting.table import CUSTOMER

log = structlog.get_logger()


class Accountant:
    def __init__(self, journal: Journal, rules: AccountingRules) -> None:
        self.journal = journal
        self.ledger = Ledger(rules, journal.table)

    def save(self) -> None:
        """Write what changed in the ledger. A failure is logged, and made good by the next save that succeeds."""
        self.ledger.settle()
        try:
            self.journal.save(durable=False)
        except JournalError as error:
            log.error(f"ERROR: {error}. Usage is kept in memory until it can be written.")

    @contextmanager
    def amending(self) -> Iterator[Ledger]:
        """An administrator's change: on disk when the block ends, or else undone, with a `JournalError`."""
        records = self.ledger.table.records
        before = {key: dict(record) for key, record in records.items() if key.startswith(CUSTOMER)}
        yield self.ledger
        try:
            self.journal.save(durable=True)
        except JournalError:
            for name in self.ledger.names():
                del records[CUSTOMER + name]
            records.update(before)
            raise
