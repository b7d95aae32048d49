"""A progress bar over files being played, which also reports their bad lines."""

from contextlib import suppress
from pathlib import Path

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from stream_app.cli.terminal import complain, err
from stream_app.pipeline.playback import Playback

_PROBLEMS_KEPT = 1000


class FileProgress:
    def __init__(self, paths: list[str], verb: str) -> None:
        self.problems: list[str] = []
        self.problem_count = 0
        self.playback = Playback(self._problem, self._read)
        self.started = self.finished = 0
        self._bytes_read = 0
        self._bytes_total = sum(map(_size, paths))
        columns = TextColumn(verb), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        self._bar = Progress(
            *columns, TimeElapsedColumn(), console=err, transient=True, disable=not err.is_terminal
        )
        self._task = self._bar.add_task("", total=1 if self._bytes_total else None)

    def __enter__(self) -> "FileProgress":
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, records: int = 1) -> None:
        self.finished += records
        if not self._bar.disable:
            # Reading runs ahead of the work, so the share read is scaled by the share finished.
            read = min(1, self._bytes_read / max(1, self._bytes_total))
            share = read * self.finished / max(1, self.started)
            self._bar.update(self._task, completed=share, description=f"{self.finished:,} events")

    def _read(self, size_bytes: int) -> None:
        self._bytes_read += size_bytes

    def _problem(self, message: str) -> None:
        complain(message)
        self.problem_count += 1
        if len(self.problems) < _PROBLEMS_KEPT:
            self.problems.append(message.encode(errors="replace").decode())


def _size(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0
