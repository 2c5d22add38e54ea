"""The HTCondor configuration of a throwaway pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from negotiator.lab.releases import Release

HOST = "127.0.0.1"
DOMAIN = "test"
MEMORY_PER_CPU = 1024
WITH_NEGOTIATOR = "DAEMON_LIST = $(DAEMON_LIST), NEGOTIATOR"
Security = Literal["fs", "token"]
Timing = Literal["short", "default"]


@dataclass(frozen=True, slots=True)
class Slots:
    """`count` equal slots on startd number `startd`."""

    count: int = 1
    cpus: int = 1
    partitionable: bool = False
    startd: int = 1
    memory: int | None = None
    gpus: int = 0
    attributes: Mapping[str, str] = field(default_factory=dict)
    """Expressions that each slot advertises."""

    @property
    def megabytes(self) -> int:
        return self.memory or self.cpus * MEMORY_PER_CPU


def static(count: int, cpus: int = 1, startd: int = 1) -> Slots:
    return Slots(count, cpus, False, startd)


def pslot(cpus: int, count: int = 1, startd: int = 1) -> Slots:
    return Slots(count, cpus, True, startd)


SHORT_INTERVALS = """
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_UPDATE_AFTER_CYCLE = true
UPDATE_INTERVAL = 5
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
"""
INTERVALS: dict[Timing, str] = {"short": SHORT_INTERVALS, "default": ""}

LIGHT_DAEMONS = """
# Nothing that costs time at start-up or reaches outside the pool.
# The procd stays: without it a startd stalls for three seconds after every job.
BASE_CGROUP =
RUNBENCHMARKS = false
BENCHMARKS_JOBLIST =
STARTD_DETECT_GPUS =
ENABLE_URL_TRANSFERS = false
FILETRANSFER_PLUGINS =
JAVA =
DOCKER =
SINGULARITY =
MOUNT_UNDER_SCRATCH =
STARTD_HAS_BAD_UTMP = false
CONSOLE_DEVICES =
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
CONDOR_FSYNC = false
CREATE_CORE_FILES = false
PREEN =
MAIL = /bin/true
SCHEDD_RESTART_REPORT =
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
COLLECTOR_BOOTSTRAP_SSL_CERTIFICATE = false
COLLECTOR_QUERY_WORKERS = 0
SCHEDD_QUERY_WORKERS = 0
# A busy test machine must not make the schedd hold jobs back.
CURB_MATCHMAKING = false
"""

_PLACES = """
RELEASE_DIR = {release.prefix}
LIBEXEC = {release.libexec}
LOCAL_DIR = {folder}
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCK)
LOCAL_DISK_LOCK_DIR = $(LOCK)
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
USER_CONFIG_FILE =
MAX_DEFAULT_LOG = 1Gb

CONDOR_HOST = {host}
COLLECTOR_HOST = {host}:{port}
SHARED_PORT_PORT = {port}
NETWORK_INTERFACE = {host}
NETWORK_HOSTNAME = localhost
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
UID_DOMAIN = {domain}
TRUST_UID_DOMAIN = true
FILESYSTEM_DOMAIN = {domain}

TRUST_DOMAIN = {domain}
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/passwords
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(SEC_PASSWORD_DIRECTORY)/POOL
SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_TOKEN_SYSTEM_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_ENCRYPTION = REQUIRED
SEC_DEFAULT_INTEGRITY = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = {method}
SEC_USE_FAMILY_SESSION = {family}
POOL_USERS = {user}@*, condor@*, root@*
ALLOW_READ = *
ALLOW_WRITE = $(POOL_USERS)
ALLOW_DAEMON = $(POOL_USERS)
ALLOW_NEGOTIATOR = $(POOL_USERS)
ALLOW_ADMINISTRATOR = $(POOL_USERS)
"""


def base_config(
    release: Release, folder: Path, port: int, user: str, security: Security, timing: Timing = "short"
) -> str:
    method, family = ("IDTOKENS", "false") if security == "token" else ("FS", "true")
    places = _PLACES.format(
        release=release, folder=folder, host=HOST, port=port, domain=DOMAIN, user=user, method=method, family=family
    )
    return places + INTERVALS[timing] + LIGHT_DAEMONS


def daemon_name(kind: str, number: int) -> str:
    """The name in DAEMON_LIST: `SCHEDD`, `SCHEDD2`, ..."""
    return kind if number == 1 else f"{kind}{number}"


def schedd_name(number: int) -> str:
    return f"schedd{number}@localhost"


def daemons_config(slots: Sequence[Slots], schedds: int) -> str:
    """DAEMON_LIST without the negotiator, and what each schedd and startd needs of its own."""
    startds = sorted({kind.startd for kind in slots})
    names = ["MASTER", "COLLECTOR"]
    lines = []
    for number in range(1, schedds + 1):
        names.append(name := daemon_name("SCHEDD", number))
        lines += _own_knobs("SCHEDD", name, [f"SCHEDD_NAME = {schedd_name(number)}"])
    for number in startds:
        names.append(name := daemon_name("STARTD", number))
        knobs = slot_knobs([kind for kind in slots if kind.startd == number], slots)
        lines += _own_knobs("STARTD", name, [f"STARTD_NAME = node{number}@localhost", *knobs])
    return "\n".join(["", f"DAEMON_LIST = {', '.join(names)}", *lines, ""])


def folders(slots: Sequence[Slots], schedds: int) -> list[str]:
    """What the configuration expects to find in the pool's folder."""
    further = [f"schedd{number}" for number in range(2, schedds + 1)]
    further += {f"startd{kind.startd}" for kind in slots if kind.startd > 1}
    return ["log", "spool", "execute", "lock", "passwords", "tokens", *further]


def slot_knobs(slots: Sequence[Slots], whole_pool: Sequence[Slots] = ()) -> list[str]:
    """What makes one startd offer exactly these slots, whatever the machine really has.

    Startds that share a configuration inherit the first one's knobs, so each states what any of `whole_pool` sets.
    """
    cpus, gpus = sum(kind.count * kind.cpus for kind in slots), sum(kind.count * kind.gpus for kind in slots)
    knobs = [f"NUM_CPUS = {cpus}", f"MEMORY = {sum(kind.count * kind.megabytes for kind in slots)}"]
    if any(kind.gpus for kind in (*slots, *whole_pool)):
        knobs.append(f"MACHINE_RESOURCE_GPUs = {' '.join(f'GPU-{number}' for number in range(gpus)) or 0}")
    for number, kind in enumerate(slots, 1):
        knobs += [
            f"SLOT_TYPE_{number} = cpus={kind.cpus}, memory={kind.megabytes}" + f", gpus={kind.gpus}" * bool(gpus),
            f"SLOT_TYPE_{number}_PARTITIONABLE = {kind.partitionable}",
            f"NUM_SLOTS_TYPE_{number} = {kind.count}",
        ]
    if any(kind.attributes for kind in (*slots, *whole_pool)):
        # By slot, because a startd ignores its local name when it reads a slot type's attributes.
        for number, kind in enumerate((each for each in slots for _ in range(each.count)), 1):
            knobs.append(f"SLOT{number}_STARTD_ATTRS = {' '.join(kind.attributes)}")
            knobs += [f"SLOT{number}_{name} = {text}" for name, text in kind.attributes.items()]
    return knobs


def _own_knobs(kind: str, name: str, knobs: list[str]) -> list[str]:
    """The first daemon of a kind takes the plain knobs, so that extra configuration can override them."""
    if name == kind:
        return knobs
    home = f"$(LOCAL_DIR)/{name.lower()}"
    private = [
        f"{kind}_LOG = $(LOG)/{name.capitalize()}Log",
        f"{kind}_ADDRESS_FILE = {home}/.address",
        f"{kind}_DAEMON_AD_FILE = {home}/.ad",
        f"SPOOL = {home}",
        f"EXECUTE = {home}",
    ]
    if kind == "STARTD":
        private += [f"NUM_SLOTS_TYPE_{number} = 0" for number in range(2, 11)]
    return [f"{name} = $({kind})", f"{name}_ARGS = -local-name {name}", *(f"{name}.{knob}" for knob in private + knobs)]


def submit_description(
    submitter: str, count: int, seconds: float | Sequence[float], commands: Mapping[str, object]
) -> str:
    """`count` small jobs that sleep, charged to `[group.]user`. `seconds` is one length for all, or each job's own."""
    if not isinstance(seconds, Sequence):
        return job_commands(submitter, seconds, commands) + f"queue {count}\n"
    lengths = "".join(f"{length}\n" for length in seconds)
    return job_commands(submitter, "$(job_seconds)", commands) + f"queue job_seconds from (\n{lengths})\n"


def dag_description(name: str, submitter: str, seconds: Sequence[float], commands: Mapping[str, object]) -> str:
    """A DAG of such jobs, whose nodes are called `name_0`, `name_1` and so on. Their common child runs nothing."""
    nodes = {f"{name}_{number}": length for number, length in enumerate(seconds)}
    return "\n".join(
        [
            f"SUBMIT-DESCRIPTION sleep {{\n{job_commands(submitter, '$(job_seconds)', commands)}}}",
            *(f'JOB {node} sleep\nVARS {node} job_seconds="{length}"' for node, length in nodes.items()),
            f"JOB last sleep NOOP\nPARENT {' '.join(nodes)} CHILD last\n",
        ]
    )


def job_commands(submitter: str, seconds: object, commands: Mapping[str, object]) -> str:
    group, _, user = submitter.rpartition(".")
    defaults = {
        "executable": "/bin/sleep",
        "arguments": seconds,
        "transfer_executable": False,
        "should_transfer_files": "NO",
        "request_memory": 16,
        "request_disk": 1024,
        "accounting_group": group,
        "accounting_group_user": user,
    }
    return "".join(f"{name} = {value}\n" for name, value in {**defaults, **commands}.items())
