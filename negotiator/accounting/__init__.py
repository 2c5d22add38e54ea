"""Usage and priorities: a pure ledger, and the journal file that keeps it."""
