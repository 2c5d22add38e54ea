"""Who submits what, and under which policy."""

from dataclasses import dataclass

from negotiator.lab.layout import DOMAIN

SITES = [f"SITE_{letter}" for letter in "ABCDEFGHIJKL"]
PROJECTS = ["astro", "bio", "chem", "hep", "math"]
LEAF_GROUPS = [f"{project}.g{number}" for number in range(9) for project in PROJECTS]
LICENCES = [f"lic{number}" for number in range(10)]

# About 1% of the claims are old enough.
_PREEMPT_OLD_CLAIMS = (
    "PREEMPTION_REQUIREMENTS = (time() - EnteredCurrentState) > 86400"
    " && RemoteUserPrio > TARGET.SubmitterUserPrio * 1.2"
)


@dataclass(frozen=True, slots=True)
class Workload:
    submitters: int
    requests_each: int
    """Distinct requests (autoclusters) of each submitter."""
    claimed: float = 0.0
    """The fraction of static slots that are claimed."""
    grouped: bool = False
    """Accounting groups, concurrency limits, and partitionable slots that each have three claimed children."""
    untidy: bool = False
    """Every machine type words START its own way, and START and Rank hold numbers that differ on every slot."""
    machine_types: int = 36
    requests_of_first: int = 0
    """Further distinct requests of the first submitter."""
    schedds: int = 1
    preempts_any_claim: bool = False
    """Priority preemption, however young the claim."""
    gpus: bool = False
    """Every slot is a partitionable one with eight cards, and every job needs certain cards."""
    own_lists: bool = False
    """Each job's Requirements rule out a list of slots of its own."""

    def group(self, submitter: int) -> str | None:
        return LEAF_GROUPS[submitter % len(LEAF_GROUPS)] if self.grouped else None

    def submitter_name(self, submitter: int) -> str:
        return ".".join(filter(None, [self.group(submitter), f"user{submitter:03}"])) + f"@{DOMAIN}"

    def requests(self, submitter: int) -> range:
        """The numbers of a submitter's requests; no two submitters share one."""
        end = self.requests_of_first + self.requests_each * (submitter + 1)
        return range(end - self.requests_each if submitter else 0, end)

    @property
    def request_count(self) -> int:
        return self.requests(self.submitters - 1).stop

    def jobs_per_request(self, slots: int) -> int:
        """Two jobs for each slot, but at least two for each request."""
        return 1 if self.own_lists else max(2, round(2 * slots / self.request_count))

    def knobs(self, slots: int) -> list[str]:
        if self.preempts_any_claim:
            return ["PREEMPTION_REQUIREMENTS = RemoteUserPrio > TARGET.SubmitterUserPrio * 1.2"]
        if not self.grouped:
            return [_PREEMPT_OLD_CLAIMS] if self.claimed else []
        return [
            "GROUP_NAMES = " + ", ".join(PROJECTS + LEAF_GROUPS),
            "GROUP_ACCEPT_SURPLUS = true",
            *(f"GROUP_QUOTA_DYNAMIC_{project} = {0.1 + 0.05 * n:.2f}" for n, project in enumerate(PROJECTS)),
            *(f"GROUP_QUOTA_DYNAMIC_{group} = {0.07 + 0.01 * int(group[-1]):.2f}" for group in LEAF_GROUPS),
            *(f"{licence}_LIMIT = {slots * (8 + n) // 1000}" for n, licence in enumerate(LICENCES)),
        ]


FILL = Workload(submitters=100, requests_each=10)
BUSY = Workload(submitters=200, requests_each=25, claimed=0.95)
GROUPS = Workload(submitters=200, requests_each=5, grouped=True)
UNTIDY = Workload(submitters=50, requests_each=10, claimed=0.5, untidy=True, machine_types=400, requests_of_first=3000)
SCHEDDS = Workload(submitters=100, requests_each=10, schedds=20)
GPUS = Workload(submitters=30, requests_each=10, gpus=True)
OWN_LISTS = Workload(submitters=1, requests_each=200, own_lists=True)


def preempting(submitters: int) -> Workload:
    return Workload(submitters=submitters, requests_each=1, claimed=1, preempts_any_claim=True)
