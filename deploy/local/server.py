"""What the Kafka and Redis launchers share: a folder, lasting ports, and waiting until ready."""

import json
import random
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

from filelock import FileLock

from deploy.local.errors import LaunchError, last_lines
from deploy.local.process import POLL_S, BackgroundProcess

HOST = "127.0.0.1"
START_TIMEOUT_S = 120
# Below the range of outgoing connections, so that none takes the port of a server that is restarting.
_PORTS = range(15_000, 32_000)


class Server(ABC):
    """All state is in `directory`, so a second object on the same folder controls the same server."""

    name: ClassVar[str]
    _ready_message: ClassVar[str]

    def __init__(self, directory: str | Path, listeners: Sequence[str]) -> None:
        self.directory = Path(directory).resolve()
        self._listeners = listeners
        self._ports_file = self.directory / "ports.json"
        self._process = BackgroundProcess(self.directory)
        self.log_file = self._process.log_file

    @property
    def pid(self) -> int | None:
        """None unless the server is running."""
        return self._process.pid

    def start(self) -> Self:
        """Returns once the server is ready. One that is already running is left as it is."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / "start.lock"):
            if self.pid:
                self._wait_until_ready()
                return self
            self._choose_ports()
            self._process.spawn(self._prepare())
            try:
                self._wait_until_ready()
            except BaseException:
                self.kill()
                raise
        return self

    def stop(self) -> None:
        """Shuts down cleanly, and returns once the process is gone."""
        self._process.stop()

    def kill(self) -> None:
        """A crash: SIGKILL. Returns once the process is gone."""
        self._process.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def _prepare(self) -> Sequence[str | Path]:
        """Gets the folder ready, and returns the command that runs the server in it."""

    def _port(self, listener: str) -> int:
        port = self._saved_ports().get(listener)
        if port is None:
            raise LaunchError(f"{self.name} in {self.directory} was never started with a {listener} port.")
        return port

    def _saved_ports(self) -> dict[str, int]:
        return json.loads(self._ports_file.read_text()) if self._ports_file.exists() else {}

    def _choose_ports(self) -> None:
        ports = self._saved_ports()
        for listener in self._listeners:
            while listener not in ports:
                # Not the shared generator: two seeded test processes would pick the same port.
                port = random.SystemRandom().choice(_PORTS)
                if port not in ports.values() and _is_free(port):
                    ports[listener] = port
            if not _is_free(ports[listener]):
                raise LaunchError(
                    f"{self.name}'s port {ports[listener]} is in use. "
                    f"Free it, or delete {self._ports_file} to get new ports."
                )
        draft = self._ports_file.with_suffix(".draft")
        draft.write_text(json.dumps(ports))
        draft.replace(self._ports_file)

    def _wait_until_ready(self) -> None:
        # The server's own log, since an answer on the port could come from another program.
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            alive = self.pid is not None
            log = self.log_file.read_text(errors="replace")
            if alive and self._ready_message in log:
                return
            if not alive or time.monotonic() > deadline:
                problem = f"was not ready after {START_TIMEOUT_S} s" if alive else "exited while starting"
                raise LaunchError(f"{self.name} {problem}. The end of {self.log_file}:\n{last_lines(log)}")
            time.sleep(POLL_S)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
