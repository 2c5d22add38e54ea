"""`negotiator demo`: a real pool, several users' jobs, and who got what."""

from negotiator.cli.reports import conclude
from negotiator.cli.terminal import JsonOption, ReleaseOption, progress
from negotiator.lab.releases import find_release
from negotiator.lab.scenarios.files import SHIPPED_FOLDER, read_scenario
from negotiator.lab.scenarios.live import LocalPools
from negotiator.lab.scenarios.runner import compare


def demo(as_json: JsonOption = False, htcondor: ReleaseOption = None) -> None:
    """Start a throwaway HTCondor pool with our negotiator, run several users' jobs, and show who got what.

    The pool listens on loopback only, and is removed at the end.
    """
    with progress() as tell:
        pools = LocalPools(find_release(htcondor, tell))
        report = compare(read_scenario(SHIPPED_FOLDER / "demo.toml"), pools, ("ours",), tell)
    conclude([report], as_json=as_json, html=None)
