"""Experiments written as TOML files: scenario -> testbed -> timeline -> outcome -> report."""
