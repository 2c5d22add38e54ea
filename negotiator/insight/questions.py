"""What can be asked, and the two ways in which there is no answer."""

from dataclasses import dataclass

from negotiator.insight.jobs import Job


@dataclass(frozen=True)
class AboutSubmitter:
    name: str


@dataclass(frozen=True)
class AboutGroup:
    name: str


Question = Job | AboutSubmitter | AboutGroup


class Unknown(Exception):
    """The question names nothing that the negotiator knows, or more than one thing."""


class Unavailable(Exception):
    """No question can be answered at the moment."""
