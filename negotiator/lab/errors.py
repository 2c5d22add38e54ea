"""Failures that the lab reports to people."""

from typing import Self


class LabError(Exception):
    """An experiment could not be set up or run. The message says why and what to do."""


class ToolError(LabError):
    """A tool refused what it was given, and has said why."""

    @classmethod
    def of(cls, tool: object, status: int, said: str) -> Self:
        return cls(f"{tool} failed with status {status}: {said.strip()}")
