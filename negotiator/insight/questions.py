"""What can be asked."""

from dataclasses import dataclass

from negotiator.insight.jobs import Job


@dataclass(frozen=True)
class AboutSubmitter:
    name: str


@dataclass(frozen=True)
class AboutGroup:
    name: str


Question = Job | AboutSubmitter | AboutGroup
