"""The `negotiator` command, for people."""
