from pathlib import Path

import pytest

from negotiator.daemon import commands
from negotiator.daemon.ads.publisher import Publisher
from protocol.commands import Level, command_name
from protocol.security import Security
from protocol.server import CommandServer

STOCK_LEVELS = {
    421: {Level.DAEMON, Level.ADVERTISE_SCHEDD, Level.ADMINISTRATOR},
    459: {Level.WRITE},
    **{number: {Level.READ} for number in (50, 78, 451, 463, 514)},
    **{number: {Level.ADMINISTRATOR} for number in (449, 458, 460, 482, 494, 495, 496, 525, 530, 532, 533, 534)},
}


@pytest.fixture
def served():
    server = CommandServer(Security({}.get))
    commands.register(server, None, Publisher(None, server, None, None), None, None)
    return server.levels


def test_stocks_19_commands_are_served_at_stocks_levels(served):
    assert len(STOCK_LEVELS) == 19
    assert {number: set(served[number]) for number in STOCK_LEVELS} == STOCK_LEVELS


def test_the_manual_names_every_command(served):
    page = (Path(__file__).parents[3] / "docs/commands.md").read_text()
    names = [name for name in map(command_name, served) if not name.startswith(("DC_NOP", "command "))]
    assert [name for name in names if f"`{name}`" not in page] == []
