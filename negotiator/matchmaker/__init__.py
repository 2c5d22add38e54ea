"""What the negotiator remembers from one plan to the next. Pure, so the daemon and the simulator share it."""
