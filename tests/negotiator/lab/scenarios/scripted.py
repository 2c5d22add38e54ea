"""A testbed without a negotiator, on which the test says when jobs start."""

import math
import tomllib
from pathlib import Path

from negotiator.config.config import Config
from negotiator.lab.scenarios.format import Scenario
from negotiator.lab.scenarios.runner import play
from negotiator.lab.scenarios.timeline import Cycle, Run, Timeline

FIRST_CYCLE = 100


class ScriptedTestbed:
    """Each second has one cycle. `script` holds (submitter, start, end), in seconds from the first cycle."""

    def __init__(self, scenario, script):
        self.timeline = Timeline(now=FIRST_CYCLE - 1)
        self.calls = []
        self._knobs = dict(line.split(" = ") for line in scenario.config.splitlines())
        self._script = [(*entry, math.inf)[:3] for entry in script]

    def config(self):
        return Config(self._knobs)

    def start_negotiator(self):
        self._note("start")

    def submit(self, batch):
        self._note(f"submit {batch.submitter}")

    def reprioritize(self, batch, priority):
        self._note(f"priority {priority} for {batch.submitter}")

    def remove(self, batch):
        self._note(f"remove {batch.submitter}")

    def reconfigure(self, lines):
        self._knobs |= [lines.split(" = ")]

    def hopeless(self):
        return {}

    def advance(self):
        timeline = self.timeline
        timeline.now += 1
        cycle = Cycle(timeline.now, timeline.now + 0.25, passes=1)
        timeline.cycles.append(cycle)
        batches = {batch.submitter: batch for batch in timeline.batches}
        timeline.runs = []
        for job, (submitter, start, end) in enumerate(self._script):
            start, end = start + FIRST_CYCLE, end + FIRST_CYCLE
            cycle.matches += start == timeline.now
            if start <= timeline.now:
                batch, ended = batches[submitter], end if end <= timeline.now else math.inf
                timeline.runs.append(Run(batch, job, f"slot{job + 1}@node1", batch.step.cpus, start, ended))

    def _note(self, call):
        self.calls.append((call, self.timeline.now - FIRST_CYCLE))


def scenario_of(text, slots=10):
    return Scenario.model_validate({"file": Path("test.toml"), "slots": [{"count": slots}], **tomllib.loads(text)})


def outcome_of(text, script=(), slots=10):
    scenario = scenario_of(text, slots)
    return play(scenario, ScriptedTestbed(scenario, script))
