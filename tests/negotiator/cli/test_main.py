import re
import subprocess
import sys

import pytest

from negotiator.cli.main import COMMANDS

REPORT_MODULES = """
import atexit, sys
from negotiator.cli.main import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def run(*arguments):
    """The output, and the modules that were loaded."""
    done = subprocess.run([sys.executable, "-c", REPORT_MODULES, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, set(done.stderr.split())


def test_the_overview_lists_every_command_and_loads_no_large_library():
    output, loaded = run("--help")

    assert set(re.findall(r"[\w-]+", output)) >= COMMANDS.keys()
    assert loaded & {"numpy", "pydantic", "jinja2", "cryptography", "asyncio"} == set()


def modules_of(command):
    return {f"negotiator.cli.{command.replace('-', '_')}{end}" for end in ("", "_")}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_shows_its_own_options_and_loads_no_other_command(command):
    output, loaded = run(command, "--help")

    assert "json" in output
    assert {name for name in COMMANDS if loaded & modules_of(name)} == {command}
