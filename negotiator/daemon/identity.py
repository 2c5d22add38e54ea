"""The parts of the Negotiator ad that every HTCondor daemon has: who and where it is, and what it uses."""

import contextlib
import os
import time
from pathlib import Path

from negotiator.config.config import Config
from protocol.ad import Value, literal
from protocol.address import Address
from protocol.transport.peer import OUR_VERSION


def platform(config: Config) -> str:
    return f"$CondorPlatform: {config.text('ARCH')}-{config.text('OPSYSNAME')}_{config.text('OPSYSMAJORVER') or ''} $"


def description(config: Config, address: Address | None) -> dict[str, Value]:
    attributes: dict[str, Value] = {
        "Machine": config.text("FULL_HOSTNAME"),
        "CondorVersion": OUR_VERSION,
        "CondorPlatform": platform(config),
        "RealUid": os.getuid(),
        "MyCurrentTime": int(time.time()),
        "DetectedCpus": config.integer("DETECTED_CPUS", default=0),
        "DetectedMemory": config.integer("DETECTED_MEMORY", default=0),
    }
    if address:
        attributes |= {"MyAddress": str(address), "NegotiatorIpAddr": str(address), "AddressV1": _as_list(address)}
    return attributes


def _as_list(address: Address) -> str:
    """The address in HTCondor's second spelling: one record for each route."""
    named = {"alias": address.parameter("alias"), "spid": address.parameter("sock")}
    shared = "".join(f" {name}={literal(value)};" for name, value in named.items() if value)
    routes = [("primary", address.host, address.port)]
    routes += [("IPv6" if ":" in host else "IPv4", host, port) for host, port in address.routes()]
    records = (f'[ p="{p}"; a="{host}"; port={port}; n="Internet";{shared} noUDP=true; ]' for p, host, port in routes)
    return "{" + ", ".join(records) + "}"


class SelfMonitor:
    """The process's own use of the machine. Recent figures cover the last one to two windows."""

    _WINDOW_SECONDS = 600

    def __init__(self) -> None:
        self._first = self._older = self._newer = (time.monotonic(), time.process_time())

    def attributes(self) -> dict[str, Value]:
        now, cpu = time.monotonic(), time.process_time()
        if now - self._newer[0] > self._WINDOW_SECONDS:
            self._older, self._newer = self._newer, (now, cpu)
        overall, recent = ((cpu - used) / max(1.0, now - then) for then, used in (self._first, self._older))
        size, resident = (int(pages) for pages in Path("/proc/self/statm").read_text().split()[:2])
        page_kib = os.sysconf("SC_PAGE_SIZE") // 1024
        return {
            "MonitorSelfTime": int(time.time()),
            "MonitorSelfAge": int(now - self._first[0]),
            "MonitorSelfCPUUsage": 100 * recent,
            "MonitorSelfImageSize": size * page_kib,
            "MonitorSelfResidentSetSize": resident * page_kib,
            "MonitorSelfRegisteredSocketCount": _sockets(),
            "DaemonCoreDutyCycle": min(1.0, overall),
            "RecentDaemonCoreDutyCycle": min(1.0, recent),
        }


def _sockets() -> int:
    count = 0
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            count += descriptor.is_socket()
    return count
