"""Failures that the lab reports to people."""


class LabError(Exception):
    """An experiment could not be set up or run. The message says why and what to do."""


class ToolError(LabError):
    """A tool refused what it was given, and has said why."""
