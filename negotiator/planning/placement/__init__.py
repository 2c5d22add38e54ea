"""Which slot: the search for one request's best slot. It reads the `PoolState` and never writes it."""
