"""The table in docs/configuration.md, the table in the code, and the knobs that the code really reads."""

import re
from pathlib import Path

from negotiator.config.config import Config, WatchedConfig
from negotiator.config.knobs import DEFAULTS, OWN_DEFAULTS, STOCK_DEFAULTS, WITHOUT_MEANING
from negotiator.daemon.account import daemon_name
from negotiator.daemon.settings import Settings

PAGE = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
EXAMPLES = {
    "GROUP_NAMES": "<group>",
    "NEGOTIATOR_MATCH_EXPRS": "<match_expression>",
    "<name>_LIMIT": "1",
    "CONCURRENCY_LIMIT_DEFAULT_<prefix>": "1",
}


def rows(text):
    return {
        knob: (default.strip(), meaning) for knob, default, meaning in re.findall(r"\| `(.+?)` \|(.*?)\| (.*) \|", text)
    }


def test_the_page_lists_stocks_knobs_and_marks_ours():
    assert len(STOCK_DEFAULTS) == 94
    assert rows(PAGE).keys() == DEFAULTS.keys()
    assert {knob for knob, (_, meaning) in rows(PAGE).items() if meaning.startswith("Ours.")} == OWN_DEFAULTS.keys()


def test_the_page_gives_the_defaults_of_the_code():
    for knob, (shown, _) in rows(PAGE).items():
        if DEFAULTS[knob]:
            assert shown in (f"`{DEFAULTS[knob]}`", "stock's"), knob


def test_the_page_gives_the_logs_reason_for_each_knob_without_meaning():
    listed = rows(PAGE.partition("### Knobs without meaning")[2])
    assert {knob: why.lower() for knob, (_, why) in listed.items()} == {
        knob: f"{why.lower()}." for knob, why in WITHOUT_MEANING.items()
    }


def test_every_knob_is_either_read_or_without_meaning():
    config = WatchedConfig(Config(EXAMPLES))
    Settings.read(config)
    daemon_name(config)

    assert DEFAULTS.keys() - set(config.read.values()) == WITHOUT_MEANING.keys()
