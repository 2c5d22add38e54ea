"""A pool in memory, run by the real planner. Its schedds fill leftovers and reuse claims as stock's do."""
