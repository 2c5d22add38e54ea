"""Turns grants into matches: which grants share one, how much its schedd may take, and whether it may reuse claims."""
