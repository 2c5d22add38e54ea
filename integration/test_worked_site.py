"""Runs the commands of docs/worked-site.md, and expects the output that it shows."""

import re
import shlex
from pathlib import Path

from negotiator.lab.layout import Slots, pslot

PAGE = (Path(__file__).parents[1] / "docs/worked-site.md").read_text()


def shape(line):
    """Times vary, and so does which of two like machines is chosen."""
    return re.sub(r"[\d.]+ (s|min)\b|slot\d", "_", line.strip())


def test_the_worked_site_answers_as_its_page_says(make_pool, newest):
    config, job = re.findall(r"```ini\n(.*?)```", PAGE, re.DOTALL)
    pool = make_pool(newest, slots=[pslot(8, count=2), Slots(1, 8, True, 2, gpus=4)], config=config)
    pool.write("job.sub", job)
    commands = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", PAGE, re.MULTILINE)

    for command, shown in commands:
        expected = [shape(line) for line in shown.splitlines() if line != "..."]

        def missing(command=command, expected=expected):
            printed = pool.run(*shlex.split(command), check=command.startswith("condor")).stdout
            return set(expected) - set(map(shape, printed.splitlines()))

        pool.wait_for(lambda missing=missing: not missing(), f"`{command}` to print {expected}")

    assert len(commands) == 9
    assert pool.running() == {"physics.ann": 16, "ml.bea": 4}
