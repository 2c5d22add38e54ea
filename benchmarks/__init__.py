"""Times stock's negotiator and ours on the same synthetic pools. Run `python -m benchmarks --help`."""
