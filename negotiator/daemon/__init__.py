"""The running negotiator: its life under the master, its commands, ads and logs."""
