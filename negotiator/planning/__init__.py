"""From a snapshot of the pool to a plan of grants and reasons. Pure: no I/O, clock, configuration or claim ids."""
