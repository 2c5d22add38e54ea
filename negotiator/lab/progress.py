"""How slow work tells a person where it stands."""

from collections.abc import Callable

Progress = Callable[[str], None]
"""Told what is being done now, as `activity` or `activity: detail`."""
