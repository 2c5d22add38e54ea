"""A scenario's configuration and submit commands as the model's ads. HTCondor's own tools read them.

Whatever would act on a real pool and not on the model is refused by name.
"""

import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from negotiator.config.accounting import rules_from
from negotiator.config.config import Config, ConfigError, WatchedConfig
from negotiator.config.knobs import WITHOUT_MEANING
from negotiator.config.loader import SUBSYSTEM, parse_dump
from negotiator.config.policy import policy_from
from negotiator.lab import layout
from negotiator.lab.errors import ToolError
from negotiator.lab.releases import Release
from negotiator.matching.language.references import summarize
from negotiator.planning.values.snapshot import PRIORITY_ATTRIBUTES
from protocol.ad import Ad

_LINES_FILE = "scenario-lines"
_UNUSED_PORT = 9618
_AMPLE_DISK = 10**9
MODELLED_KNOBS = frozenset(
    {"START", "RANK", "STARTD_ATTRS", "CLAIM_WORKLIFE", "MAXJOBRETIREMENTTIME"}
    | {"NEGOTIATOR_INTERVAL", "NEGOTIATOR_MIN_INTERVAL", "NEGOTIATOR_CYCLE_DELAY"}
    | {"NEGOTIATOR_SLOT_CONSTRAINT", "NEGOTIATOR_MATCH_TIMEOUT", "NEGOTIATOR_REFUSAL_BACKOFF"}
    | {"NEGOTIATOR_CLAIM_LEASE", "NEGOTIATOR_REFILL_INTERVAL", "NEGOTIATOR_FOLLOW_UP_TIME"}
)
"""What the model acts on, besides the knobs of the planner and the accountant."""
_EXPRESSION_KNOBS = (
    *("START", "RANK", "SLOT_WEIGHT", "PREEMPTION_REQUIREMENTS", "PREEMPTION_RANK"),
    *("NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK", "NEGOTIATOR_SLOT_CONSTRAINT"),
    *("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT", "GROUP_DYNAMIC_MACH_CONSTRAINT", "NEGOTIATOR_SLOT_CLASS"),
)
_COMMANDS = frozenset(
    {"request_cpus", "request_memory", "request_disk", "priority", "rank", "requirements"}
    | {"concurrency_limits", "concurrency_limits_expr", "request_gpus"}
    | {"allowed_job_duration", "allowed_execute_duration"}
)
_NUMBERS = {
    "request_cpus": "RequestCpus",
    "request_memory": "RequestMemory",
    "request_gpus": "RequestGPUs",
    "priority": "JobPrio",
    "allowed_job_duration": "AllowedJobDuration",
}
"""Commands whose whole number becomes that of an attribute. `condor_submit` need not be asked about each."""
_CUSTOM = re.compile(r"(?:\+|my\.)(\w+)", re.IGNORECASE)
_SIZE = re.compile(r"[0-9.]+ *[KMGT]?B?", re.IGNORECASE)
_ACTED_ON = re.compile(r"periodic|onexit|request|job|want|nice|acc|allowed|deferral|cron|maxjob|keepclaim")
"""How the names begin of job attributes that a schedd or a startd acts on."""
_JOB_ATTRIBUTES = frozenset(
    name.lower()
    for name in (
        *("RequestCpus", "RequestMemory", "RequestDisk", "Rank", "Requirements", "ConcurrencyLimits"),
        *("AccountingGroup", "AcctGroup", "AcctGroupUser", "FileSystemDomain", "JobUniverse", *PRIORITY_ATTRIBUTES),
        *("RequestGPUs", "AllowedJobDuration", "AllowedExecuteDuration"),
    )
)
SLOT_ATTRIBUTES = frozenset(
    name.lower()
    for name in (
        *("Name", "SlotID", "Cpus", "Memory", "TotalSlotCpus", "TotalSlotMemory", "PartitionableSlot", "DynamicSlot"),
        *("Start", "SlotWeight", "State", "Activity", "CurrentRank", "RemoteOwner", "TotalJobRunTime", "JobStarts"),
        *("Arch", "OpSys", "CurrentTime", "Offline", "GPUs", "TotalGPUs", "TotalSlotGPUs", "EnteredCurrentState"),
        *("EnteredCurrentActivity", "RemoteUser", "RetirementTimeRemaining"),
    )
)
_FROM_NEGOTIATOR = re.compile(
    r"(submitter|remote)(userprio|userresourcesinuse|group|groupquota|groupresourcesinuse)"
    r"|submitter(negotiatinggroup|autoregroup)|remoteuserfloor"
)


class Translator:
    """`folder` is for its files. `commands` and `attributes` are the names of all submit commands and of all
    attributes of machines that the scenario will use."""

    config: Config

    def __init__(
        self, release: Release, folder: Path, commands: Iterable[str], attributes: Iterable[str], timing: layout.Timing
    ) -> None:
        self._release, self._folder = release, folder
        self._lines = ""
        self._custom = {found[1].lower() for found in map(_CUSTOM.fullmatch, commands) if found}
        self._of_machines = set(map(str.lower, attributes))
        self._written: dict[object, dict[str, str]] = {}
        base = layout.base_config(release, folder, _UNUSED_PORT, "nobody", "fs", timing)
        (folder / "condor_config").write_text(f"{base}\nLOCAL_CONFIG_FILE = {_LINES_FILE}\n")

    def configure(self, lines: str) -> None:
        """Add lines to those of a throwaway pool."""
        self._lines += f"{lines}\n"
        (self._folder / _LINES_FILE).write_text(self._lines, "utf-8")
        dump = self._run("condor_config_val", "-subsystem", SUBSYSTEM, "-dump", "-expand", "-verbose")
        if dump.returncode:
            raise ConfigError(" ".join(dump.stderr.split()))
        self.config = parse_dump(dump.stdout, local_name=None)
        if ignored := self._ignored_knobs():
            raise ConfigError(f"a simulation does not model {', '.join(ignored)}")
        if self.config.integer("MAXJOBRETIREMENTTIME", default=0) and policy_from(self.config).preemption.early:
            raise ConfigError("a simulation does not model NEGOTIATOR_CONSIDER_EARLY_PREEMPTION with retirement time")
        self._written.clear()
        for knob in filter(self._is_given, [*_EXPRESSION_KNOBS, *self.config.names("STARTD_ATTRS")]):
            if unknown := self._unknown_in(self.config.expression(knob) or ""):
                raise ConfigError(f"{knob} reads {unknown}, which a simulation does not model")

    def slot_attributes(self) -> dict[str, str]:
        config = self.config
        machine = Ad.of(
            Arch=config.text("ARCH"),
            OpSys=config.text("OPSYS"),
            CondorVersion=f"$CondorVersion: {config.text('CONDOR_VERSION')} $",
            FileSystemDomain=layout.DOMAIN,
            Disk=_AMPLE_DISK,
            MaxJobRetirementTime=config.integer("MAXJOBRETIREMENTTIME", default=0),
        )
        own = {name: config.expression(name) or "undefined" for name in config.names("STARTD_ATTRS")}
        policy = {"Start": config.expression("START") or "true", "Rank": config.expression("RANK") or "0.0"}
        return {**machine, **own, **policy}

    def job_attributes(self, submitter: str, commands: Mapping[str, object]) -> dict[str, str]:
        """Those that matchmaking can depend on, as `condor_submit` writes them."""
        numbers = {name: value for name, value in commands.items() if name in _NUMBERS and isinstance(value, int)}
        pattern = {**commands, **dict.fromkeys(numbers, 1)}
        if (key := tuple(pattern.items())) not in self._written:
            self._written[key] = self._as_submitted(pattern)
        group, _, user = submitter.rpartition(".")
        account = Ad.of(AccountingGroup=submitter, AcctGroup=group or None, AcctGroupUser=user)
        return {**self._written[key], **account, **{_NUMBERS[name]: str(value) for name, value in numbers.items()}}

    def _as_submitted(self, commands: Mapping[str, object]) -> dict[str, str]:
        for name, value in commands.items():
            self._require_modelled(name, str(value))
        description = layout.submit_description("anyone", count=1, seconds=1, commands=commands)
        answer = self._run("condor_submit", "-dry-run", "-", "-", stdin=description)
        if answer.returncode:
            raise ToolError.of("condor_submit", answer.returncode, answer.stderr)
        written = re.findall(r"^(\w+)=(.*)$", answer.stdout, re.MULTILINE)
        return {name: text for name, text in written if name.lower() in _JOB_ATTRIBUTES | self._custom}

    def _require_modelled(self, command: str, value: str) -> None:
        name = command.lower()
        custom = _CUSTOM.fullmatch(name)
        is_inert_attribute = custom and not _ACTED_ON.match(custom[1])
        if not (name in _COMMANDS or is_inert_attribute):
            raise ToolError(f"a simulation does not model the submit command {command}")
        if re.search(r"\$[$\w]*\(", value):
            raise ToolError(f"{command} has a macro, and a simulation gives all jobs of a batch one ad")
        is_expression = name != "concurrency_limits" and not _SIZE.fullmatch(value.strip())
        if unknown := self._unknown_in(value if is_expression else ""):
            raise ToolError(f"{command} reads {unknown}, which a simulation does not model")

    def _ignored_knobs(self) -> list[str]:
        """Macros that only serve to write other lines do not count."""
        watched = WatchedConfig(self.config)
        rules_from(watched, policy_from(watched).groups)
        negotiators = (watched.read.keys() | WITHOUT_MEANING.keys()) - {"STARTD_RESOURCE_PREFIX"}
        modelled = MODELLED_KNOBS | negotiators | {name.upper() for name in self.config.names("STARTD_ATTRS")}
        modelled |= {f"{SUBSYSTEM}.{name}" for name in modelled if name in negotiators or name.startswith(SUBSYSTEM)}
        macros = {name.upper() for name in re.findall(r"\$\w*\(\s*([\w.]+)", self._lines)}

        def is_macro(name: str) -> bool:
            origin = self.config.origin(name)
            return name.upper() in macros and origin is not None and origin.default is None

        given = (name for name, _ in self.config.items() if self._is_given(name))
        return sorted(name for name in given if name.upper() not in modelled and not is_macro(name))

    def _is_given(self, knob: str) -> bool:
        origin = self.config.origin(knob)
        return origin is not None and _LINES_FILE in origin.place

    def _unknown_in(self, expression: str) -> str:
        known = _JOB_ATTRIBUTES | SLOT_ATTRIBUTES | self._custom | self._of_machines
        known |= {name.lower() for name in self.config.names("STARTD_ATTRS")}
        read = summarize(expression).references if expression else ()
        return ", ".join(
            sorted(
                {each.spelling for each in read if not (each.name in known or _FROM_NEGOTIATOR.fullmatch(each.name))}
            )
        )

    def _run(self, tool: str, *arguments: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [self._release.prefix / "bin" / tool, *arguments],
            input=stdin,
            env={"CONDOR_CONFIG": str(self._folder / "condor_config")},
            cwd=self._folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
