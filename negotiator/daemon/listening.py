"""Where commands reach us, and the address that we publish for it."""

import asyncio
import contextlib
import os
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import structlog

from negotiator.config.config import ConfigError
from negotiator.daemon.flags import Flags
from negotiator.daemon.identity import platform
from negotiator.daemon.state import State
from protocol.address import Address
from protocol.errors import ProtocolError
from protocol.inherit import Inheritance
from protocol.server import CommandServer
from protocol.transport.listeners import bind_endpoint, shared_port_address
from protocol.transport.peer import OUR_VERSION
from protocol.transport.ports import bind_ports, published_address

_POLL_SECONDS = 1

log = structlog.get_logger()


class Listening:
    def __init__(self, server: CommandServer, state: State, on_new_address: Callable[[], None]) -> None:
        self._server, self._state, self._on_new_address = server, state, on_new_address
        self._endpoint: str | None = None
        self._socket_file: Path | None = None
        self._address_file: Path | None = None

    def open(self, flags: Flags, inherited: Inheritance | None) -> None:
        """Take the master's sockets. Lacking them, join a shared port that is running, or else open a port."""
        for descriptor in inherited.udp_descriptors if inherited else ():
            os.close(descriptor)
        shares_port = self._state.settings.daemon.uses_shared_port
        try:
            if inherited and inherited.endpoint:
                self._endpoint = inherited.endpoint.name
                self._server.listen(socket.socket(fileno=inherited.endpoint.descriptor), self._endpoint)
            elif inherited and inherited.tcp_descriptors:
                self._listen_on([socket.socket(fileno=descriptor) for descriptor in inherited.tcp_descriptors])
            elif flags.port is None and shares_port and (flags.sock or self._shared_port_ad().exists()):
                self._join_shared_port(flags.sock or f"negotiator_{os.getpid()}_{secrets.token_hex(2)}")
            else:
                self._listen_on(bind_ports(self._server.security.settings.network, flags.port or 0))
        except OSError as error:
            raise ConfigError(f"cannot listen for commands: {error}") from error

    async def follow_address(self) -> None:
        """The shared port's address may come late or change, and cleaners of /tmp remove socket files."""
        while True:
            try:
                if self._endpoint and self._socket_file and not self._socket_file.exists():
                    self._join_shared_port(self._endpoint)
                if self._endpoint and (address := shared_port_address(self._shared_port_ad(), self._endpoint)):
                    self._take(address)
                if self._address_file != self._state.settings.daemon.address_file:
                    self._write_address_file()
            except (OSError, ProtocolError) as error:
                log.warning(f"Cannot keep our address up to date: {error}")
                await asyncio.sleep(60 * _POLL_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self._server.close()
        for file in filter(None, (self._socket_file, self._address_file)):
            with contextlib.suppress(OSError):
                file.unlink()

    def _shared_port_ad(self) -> Path:
        return Path(self._state.settings.config.text("SHARED_PORT_DAEMON_AD_FILE") or "shared_port_ad")

    def _join_shared_port(self, endpoint: str) -> None:
        config = self._state.settings.config
        folder = config.text("DAEMON_SOCKET_DIR") or "auto"
        path = Path(f"{config.text('LOCK')}/daemon_sock" if folder == "auto" else folder, endpoint)
        self._server.listen(bind_endpoint(path), endpoint)
        self._endpoint, self._socket_file = endpoint, path

    def _listen_on(self, listeners: list[socket.socket]) -> None:
        self._take(published_address(self._server.security.settings.network, listeners))
        for listener in listeners:
            self._server.listen(listener)

    def _take(self, address: Address) -> None:
        if address != self._server.address:
            self._server.address = address
            log.info(f"DaemonCore: command socket at {address}")
            self._on_new_address()
            if self._address_file:
                self._write_address_file()

    def _write_address_file(self) -> None:
        if self._server.address is None:
            return
        path = self._state.settings.daemon.address_file
        if path:
            draft = Path(f"{path}.new")
            draft.write_text(f"{self._server.address}\n{OUR_VERSION}\n{platform(self._state.settings.config)}\n")
            draft.replace(path)
        if self._address_file and self._address_file != path:
            self._address_file.unlink(missing_ok=True)
        self._address_file = path
