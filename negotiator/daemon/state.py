"""What the daemon knows at this moment, for those who report it: commands, ads and pages."""

import time
from dataclasses import dataclass, field

from negotiator.accounting.accountant import Accountant
from negotiator.daemon.ads.accounting_ads import AccountingAds
from negotiator.daemon.ads.cycle_figures import CycleFigures
from negotiator.daemon.cycle.report import CycleReport
from negotiator.daemon.settings import Settings


@dataclass(slots=True)
class State:
    name: str
    settings: Settings
    accountant: Accountant
    report: CycleReport | None = None
    """The last cycle that finished."""
    figures: CycleFigures = field(default_factory=CycleFigures)
    runtime_config: dict[str, str] = field(default_factory=dict)
    """What `condor_config_val -rset` has set. It counts from the next reconfig until we exit."""
    started: float = field(default_factory=time.time)
    reconfigured: float = field(default_factory=time.time)

    def record(self, report: CycleReport) -> None:
        self.figures.add(report)
        self.report = report

    @property
    def accounting_ads(self) -> AccountingAds:
        return AccountingAds(self.accountant.ledger, self.report)
