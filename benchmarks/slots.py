"""Synthetic slot ads, as large and as varied as a 25.14 startd's."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.workloads import LICENCES, PROJECTS, SITES, Workload
from negotiator.lab.layout import DOMAIN, HOST
from protocol.ad import Ad

Values = dict[str, Any]

COMMON = dict(line.split(" = ", 1) for line in Path(__file__).with_name("common_slot.ad").read_text().splitlines())
_SYSTEMS = [("AlmaLinux", 9), ("AlmaLinux", 9), ("Rocky", 8), ("Ubuntu", 22), ("Debian", 12)]
_HEALTHY, _OPEN = "NODE_IS_HEALTHY =?= true", "StartJobs =?= true"
_ENDS_IN_TIME = "(TARGET.MaxRuntime ?: 3600) < RetireTime - time()"
_NOT_BANNED = '!stringListMember(TARGET.ProjectName, BannedProjects, ",")'
_UNLOADED, _UNATTENDED = '(LoadAvg - CondorLoadAvg <= 0.5 || State != "Unclaimed")', "KeyboardIdle > 15 * 60"
_STARTS = [[_HEALTHY, _OPEN, _ENDS_IN_TIME], [_HEALTHY, _NOT_BANNED, _ENDS_IN_TIME], [_OPEN, _UNLOADED, _UNATTENDED]]
_GPU_START = [_HEALTHY, "((TARGET.RequestGPUs ?: 0) > 0 || TARGET.MaxRuntime <= 4 * 3600)"]
_UNTIDY_TERMS = [
    *(_HEALTHY, _OPEN, _ENDS_IN_TIME, _NOT_BANNED, _UNLOADED, _UNATTENDED),
    "TARGET.RequestDisk <= {scratch}",
    "TARGET.RequestDisk * 1.1 < Disk - {reserve}",
    "(TARGET.RequestMemory < 4000 || TARGET.MaxRuntime < {seconds})",
    "ifThenElse(LoadAvg > 0.25, TARGET.RequestDisk < {scratch}, true)",
]
_CARD_TYPES = [
    ("T4", 7.5, 15360),
    ("A100", 8.0, 40960),
    ("A100", 8.0, 81920),
    ("L40", 8.9, 46068),
    ("H100", 9.0, 81559),
]
_ROLLED_UP = (
    *("AccountingGroup", "Activity", "Cpus", "CurrentRank", "Disk", "DSlotId", "EnteredCurrentState"),
    *("Memory", "Name", "RemoteOwner", "RemoteUser", "State"),
)


@dataclass(frozen=True, slots=True)
class _MachineType:
    values: Values
    start: str
    favourite: str | None
    """The project that its owners rank first."""
    memory: int
    kflops: int


class SlotMaker:
    """The same workload always gives the same ads, but for the time. Every startd's address is `startd_port`."""

    def __init__(self, workload: Workload, startd_port: int, version: str, now: int) -> None:
        self._workload, self._port, self._version, self._now = workload, startd_port, version, now
        self._types = [_machine_type(number, workload.untidy) for number in range(workload.machine_types)]
        self._slots_each, self._cores = (4, 16) if workload.grouped else (1, 64) if workload.gpus else (8, 8)

    def ads(self, count: int) -> Iterator[tuple[Ad, Ad]]:
        """Each slot's public and private ad."""
        for number, first in enumerate(range(0, count, self._slots_each)):
            rng, kind = random.Random(f"machine{number}"), self._types[number % len(self._types)]
            machine = self._machine(number, kind, rng)
            slots = [self._slot(index, machine, kind, rng) for index in range(min(self._slots_each, count - first))]
            if self._workload.grouped or self._workload.gpus:
                _make_partitionable(slots[0], slots[1:], machine)
            shared = COMMON | dict(Ad.of(machine))
            for index, slot in enumerate(slots, 1):
                session = '[Encryption="YES";Integrity="YES";CryptoMethods="AES";]'
                claim_id = f"{machine['MyAddress']}#{self._now}#{index}#{session}{rng.randbytes(32).hex()}"
                private = Ad.of(Name=slot["Name"], MyAddress=machine["MyAddress"], Capability=claim_id)
                cards = _cards(number, rng) if self._workload.gpus else {}
                yield Ad(shared | dict(Ad.of(slot)) | self._policy(kind, rng) | cards), private

    def _policy(self, kind: _MachineType, rng: random.Random) -> dict[str, str]:
        scratch, reserve, seconds = rng.randrange(2 * 10**6, 10**7), rng.randrange(10**7), rng.randrange(10**4, 10**6)
        rank = f'10 * (TARGET.ProjectName =?= "{kind.favourite}")' if kind.favourite else "0.0"
        if self._workload.untidy:
            rank += f" - (TARGET.RequestDisk > {scratch // 2}) * LoadAvg"
        return {"Start": kind.start.format(scratch=scratch, reserve=reserve, seconds=seconds), "Rank": rank}

    def _machine(self, number: int, kind: _MachineType, rng: random.Random) -> Values:
        now, cores, port = self._now, self._cores, self._port
        host = f"node{number:05}.{kind.values['Site'][-1].lower()}.{DOMAIN}"
        address = f"<{HOST}:{port}?addrs={HOST}-{port}&alias={host}&noUDP&sock=startd_{number}>"
        route = f'a="{HOST}"; port={port}; n="Internet"; alias="{host}"; spid="startd_{number}"; noUDP=true;'
        uptime, disk = rng.randrange(200_000, 2_000_000), rng.randrange(200_000_000, 900_000_000)
        return kind.values | {
            **dict.fromkeys(("Machine", "UtsnameNodename"), host),
            **dict.fromkeys(("MyAddress", "StartdIpAddr"), address),
            **dict.fromkeys(("DaemonStartTime", "DaemonLastReconfigTime"), now - uptime),
            **dict.fromkeys(("KeyboardIdle", "ConsoleIdle", "MonitorSelfAge"), uptime),
            **dict.fromkeys(("DetectedMemory", "TotalMemory"), kind.memory * cores),
            **{name: round(rng.uniform(0, cores), 2) for name in ("TotalLoadAvg", "TotalCondorLoadAvg")},
            **{name: rng.random() / 100 for name in ("DaemonCoreDutyCycle", "RecentDaemonCoreDutyCycle")},
            **{name: rng.randrange(18_000, 90_000) for name in ("MonitorSelfImageSize", "MonitorSelfResidentSetSize")},
            "AddressV1": f'{{[ p="primary"; {route} ], [ p="IPv4"; {route} ]}}',
            "CondorVersion": self._version,
            "HardwareAddress": rng.randbytes(6).hex(":"),
            "KFlops": kind.kflops + rng.randrange(50_000),
            "Mips": rng.randrange(20_000, 40_000),
            "LastBenchmark": now - uptime + 30,
            "RetireTime": now + 3600 * rng.randrange(6, 200) + 1800,
            "DetectedCpus": cores,
            "TotalCpus": float(cores),
            "DetectedDisk": disk + 10**7,
            "TotalDisk": disk,
            "TotalSlots": self._slots_each,
            "TotalVirtualMemory": kind.memory * cores * 1024,
            "VirtualMemory": kind.memory * 1024,
            "ClockDay": 3,
            "ClockMin": rng.randrange(1440),
            "MonitorSelfCPUUsage": rng.random(),
            "MonitorSelfTime": now - rng.randrange(240),
            "MonitorSelfSecuritySessions": rng.randrange(40),
        }

    def _slot(self, index: int, machine: Values, kind: _MachineType, rng: random.Random) -> Values:
        entered = self._now - rng.randrange(60, 80_000)
        slot: Values = {
            **dict.fromkeys(("JobStarts", "ClaimRequests", "ActivationRequests"), rng.randrange(500)),
            **{f"ExpectedMachine{speed}DrainingCompletion": entered for speed in ("Quick", "Graceful")},
            "Name": f"slot{index + 1}@{machine['Machine']}",
            "SlotID": index + 1,
            "SlotType": "Static",
            "State": "Unclaimed",
            "Activity": "Idle",
            "Cpus": 1,
            "Memory": kind.memory,
            "Disk": machine["TotalDisk"] // 8 - rng.randrange(10**7),
            "CurrentRank": 0.0,
            "LoadAvg": round(rng.uniform(0, 0.3), 2),
            "CondorLoadAvg": 0.0,
            "NumPids": 0,
            "RecentJobStarts": rng.randrange(3),
            "MyCurrentTime": self._now - rng.randrange(300),
            "UpdateSequenceNumber": rng.randrange(10_000),
            "TotalTimeUnclaimedIdle": rng.randrange(10**5),
            "TotalTimeClaimedBusy": rng.randrange(10**6),
            "TotalTimeClaimedIdle": rng.randrange(10**3),
        }
        is_dynamic = self._workload.grouped and index > 0
        if is_dynamic:
            cpus = rng.choice([1, 2, 4])
            slot.update(Name=f"slot1_{index}@{machine['Machine']}", SlotID=1, DSlotId=index, SlotType="Dynamic")
            slot.update(DynamicSlot=True, Cpus=cpus, Memory=2048 * cpus)
        if is_dynamic or rng.random() < self._workload.claimed:
            entered -= 100_000 if rng.random() < 0.01 else 0
            slot |= self._claim(entered, kind, rng)
        slot.update(EnteredCurrentState=entered, EnteredCurrentActivity=entered)
        slot.update(TotalSlotCpus=slot["Cpus"], TotalSlotMemory=slot["Memory"], TotalSlotDisk=float(slot["Disk"]))
        return slot

    def _claim(self, entered: int, kind: _MachineType, rng: random.Random) -> Values:
        submitter, job = rng.randrange(self._workload.submitters), f"{rng.randrange(10**6)}.{rng.randrange(100)}"
        group = self._workload.group(submitter)
        claim: Values = {
            **dict.fromkeys(("RemoteUser", "RemoteOwner"), f"owner@{DOMAIN}"),
            **dict.fromkeys(("ClientMachine", "RemoteScheddName"), f"ap.{DOMAIN}"),
            **dict.fromkeys(("TotalJobRunTime", "TotalClaimRunTime"), self._now - entered),
            "State": "Claimed",
            "Activity": "Busy",
            "AccountingGroup": self._workload.submitter_name(submitter),
            "CurrentRank": 10.0 if kind.favourite and rng.random() < 0.97 else 0.0,
            "LoadAvg": round(rng.uniform(0.8, 1.1), 2),
            "CondorLoadAvg": round(rng.uniform(0.8, 1.0), 2),
            "NumPids": 3,
            "JobId": job,
            "GlobalJobId": f"ap.{DOMAIN}#{job}#{entered}",
            "JobStart": entered,
            "JobUniverse": 5,
            "ImageSize": rng.randrange(10**7),
            "CpusUsage": rng.random(),
            "RemoteNegotiatingGroup": group or "<none>",
            "RemoteAutoregroup": False,
        }
        if group:
            claim["RemoteGroup"] = group
            if rng.random() < 0.1:
                claim["ConcurrencyLimits"] = rng.choice(LICENCES)
        return claim


def _machine_type(number: int, untidy: bool) -> _MachineType:
    rng = random.Random(f"type{number}")
    system, major = _SYSTEMS[number % len(_SYSTEMS)]
    has_gpu, project = number % 9 == 4, PROJECTS[number % len(PROJECTS)]
    values: Values = {
        "Site": SITES[number % len(SITES)],
        "OpSysName": system,
        "OpSysShortName": system,
        "OpSysMajorVer": major,
        "OpSysAndVer": f"{system}{major}",
        "OpSysVer": major * 100,
        "OpSysLongName": f"{system} release {major}",
        "CondorPlatform": f"$CondorPlatform: X86_64-{system}_{major} $",
        "UtsnameRelease": f"5.14.0-{400 + number}",
        "CpuFamily": rng.choice([6, 23, 25]),
        "CpuModelNumber": rng.randrange(100),
        "CpuCacheSize": 512 << number % 3,
        "Microarch": f"x86_64-v{2 + number % 3}",
        "has_avx2": number % 3 > 0,
        "has_avx512f": number % 3 == 2,
        "HasSingularity": number % 8 != 7,
        "HasDocker": number % 4 == 0,
        "BannedProjects": f"spam,{project}",
        "CvmfsRepos": ",".join(f"{name}.{DOMAIN}" for name in rng.sample(PROJECTS, 4)),
        "GPUs": int(has_gpu),
        "TotalGPUs": 4 * has_gpu,
    }
    if has_gpu:
        values.update(GPUs_Capability=rng.choice([7.5, 8.0, 9.0]), GPUs_GlobalMemoryMb=40960)
        values.update(GPUs_DeviceName="Bench GPU", GPUs_DriverVersion=12.4)
    memory, kflops = rng.choice([2048, 4096, 4096, 8192, 16384]), rng.randrange(1_000_000, 3_000_000)
    start = rng.sample(_UNTIDY_TERMS, 4) if untidy else _GPU_START if has_gpu else _STARTS[number % len(_STARTS)]
    return _MachineType(values, " && ".join(start), project if number % 7 == 3 else None, memory, kflops)


def _cards(machine: int, rng: random.Random) -> dict[str, str]:
    """As a startd advertises them: each is a nested ad under a name that no other machine has."""
    ids = [f"GPU-{rng.randbytes(4).hex()}" for _ in range(8)]
    name, capability, memory = _CARD_TYPES[machine % len(_CARD_TYPES)]
    alike = Ad.of(DeviceName=name, Capability=capability, GlobalMemoryMb=memory, DriverVersion=12.4, ECCEnabled=True)
    described = "; ".join(f"{key} = {text}" for key, text in alike.items())
    nested = {
        f"GPUs_{each.replace('-', '_')}": f'[ Id = "{each}"; DevicePciBusId = "0000:{bus:02}:00.0"; {described} ]'
        for bus, each in enumerate(ids)
    }
    counts = Ad.of(GPUs=8, TotalGPUs=8, TotalSlotGPUs=8, AssignedGPUs=",".join(ids), DetectedGPUs=", ".join(ids))
    common = {f"GPUs_{key}": text for key, text in alike.items()}
    return {**counts, **common, **nested, "AvailableGPUs": f"{{ {','.join(nested)} }}"}


def _make_partitionable(slot: Values, children: list[Values], machine: Values) -> None:
    slot.update(SlotType="Partitionable", PartitionableSlot=True, PslotRollupInformation=True)
    slot["NumDynamicSlots"] = len(children)
    for resource, total in (("Cpus", machine["DetectedCpus"]), ("Memory", machine["TotalMemory"])):
        slot[f"TotalSlot{resource}"] = total
        slot[resource] = total - sum(child[resource] for child in children)
    slot.update({f"Child{name}": [child[name] for child in children] for name in _ROLLED_UP})
