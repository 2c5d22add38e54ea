"""A TCP relay on loopback that makes a real daemon seem slow, stalled or deaf.

The stream is encrypted, so a fault goes by the number and size of packets. Only the first connection suffers.
"""

import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from negotiator.lab.layout import HOST

HEADER = struct.Struct(">BI")


@dataclass(frozen=True)
class Fault:
    slow_packets: int = 0
    """So many of the daemon's packets are each held back for `lag` seconds."""
    lag: float = 0
    stalls_in_packet: int | None = None
    """Half of this packet of the daemon's is the last that arrives."""
    deaf_from_size: float = float("inf")
    """Nothing more is read once a packet of this size is on its way to the daemon."""


class Relay:
    """Use as a context manager."""

    def __init__(self, daemon_port, fault):
        self.has_struck = threading.Event()
        self._daemon_port, self._fault = daemon_port, fault
        self._closing = threading.Event()
        self._sockets, self._pumps = [], []
        self._listener = socket.socket()
        # The sender's buffer grows with the segment size, to megabytes on loopback.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        self._listener.bind((HOST, 0))
        self._listener.listen()
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        self._acceptor = _start(self._accept)
        return self

    def __exit__(self, *_):
        self._closing.set()
        _end([self._listener], [self._acceptor])
        _end(self._sockets, self._pumps)

    def _accept(self):
        fault = self._fault
        while True:
            self._sockets.append(caller := self._listener.accept()[0])
            self._sockets.append(daemon := socket.create_connection((HOST, self._daemon_port)))
            self._pumps += [_start(pump, caller, daemon, fault) for pump in (self._to_daemon, self._to_caller)]
            fault = Fault()

    def _to_daemon(self, caller, daemon, fault):
        with caller.makefile("rb") as source:
            while header := source.read(HEADER.size):
                if _size(header) >= fault.deaf_from_size:
                    self.has_struck.set()
                    return
                daemon.sendall(header + source.read(_size(header)))
        daemon.shutdown(socket.SHUT_WR)

    def _to_caller(self, caller, daemon, fault):
        numbers = count(1)
        with daemon.makefile("rb") as source:
            while header := source.read(HEADER.size):
                number, packet = next(numbers), header + source.read(_size(header))
                if number == fault.stalls_in_packet:
                    caller.sendall(packet[: len(packet) // 2])
                    self.has_struck.set()
                    return
                if number <= fault.slow_packets:
                    self.has_struck.set()
                    self._closing.wait(fault.lag)
                caller.sendall(packet)
        caller.shutdown(socket.SHUT_WR)


def _size(header):
    return HEADER.unpack(header)[1]


def _start(work, *arguments):
    def until_a_socket_ends():
        with suppress(OSError, struct.error):
            work(*arguments)

    thread = threading.Thread(target=until_a_socket_ends, daemon=True)
    thread.start()
    return thread


def _end(sockets, threads):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake a thread that waits on it.
    for thread in threads:
        thread.join()
    for each in sockets:
        each.close()
