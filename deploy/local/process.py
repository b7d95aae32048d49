"""A background process that any later process can find and end through its folder.

The process inherits a lock on its own pid file. The kernel drops that lock when the process dies, so a
zombie, or a stranger that was given the same pid, is never mistaken for it.
"""

import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

PID_FILE = "server.pid"
POLL_S = 0.02


class BackgroundProcess:
    def __init__(self, directory: Path) -> None:
        self.log_file = directory / "server.log"
        self._directory = directory
        self._pid_file = directory / PID_FILE
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """None unless the process is alive."""
        with suppress(FileNotFoundError), self._pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def spawn(self, command: Sequence[str | Path]) -> None:
        """Starts it in a session of its own, so that it outlives the caller and the terminal."""
        with suppress(FileNotFoundError):
            self.log_file.replace(self._directory / "server.previous.log")
        with self._pid_file.open("w") as pid_file, self.log_file.open("ab") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                command,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(self._child.pid))

    def stop(self, grace_s: float = 30) -> None:
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)  # a paused process cannot act on SIGTERM
        self._wait(grace_s)
        self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._wait(float("inf"))
        if self._child:
            self._child.wait()
            self._child = None

    def _signal(self, number: signal.Signals) -> None:
        if pid := self.pid:
            # The whole group, because Redis forks to rewrite its files.
            with suppress(ProcessLookupError):
                os.killpg(pid, number)

    def _wait(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while self.pid and time.monotonic() < deadline:
            time.sleep(POLL_S)
