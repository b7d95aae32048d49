"""One session's waiting inputs, in order."""

from collections import deque
from itertools import islice

from stream_app.model import limits
from stream_app.model.settings import Settings
from stream_app.pipeline.inputs import Input

_FLOOD_SPAN_MS = 1000 * limits.FLOOD_BACKLOG / limits.FLOOD_INPUTS_PER_S
_RUN_INPUTS = 200


class Lane:
    def __init__(self, settings: Settings) -> None:
        self.waiting: deque[Input] = deque()
        self._bytes = 0
        self._settings = settings
        self._flooding = False

    def add(self, item: Input) -> None:
        self.waiting.append(item)
        self._bytes += len(item.value)
        if len(self.waiting) > 1 and not item.from_file:
            self._flooding |= self._is_flood()

    def finish_first(self) -> None:
        self._bytes -= len(self.waiting.popleft().value)

    def _is_flood(self) -> bool:
        """The sender's clock decides, so a backlog of ours is never held against a session."""
        waiting, settings, count = self.waiting, self._settings, len(self.waiting)
        newest_ms = waiting[-1].sent_at_ms
        if (
            count >= limits.FLOOD_BACKLOG
            and newest_ms - waiting[-limits.FLOOD_BACKLOG].sent_at_ms < _FLOOD_SPAN_MS
        ):
            return True
        share = max(
            count / max(settings.max_in_flight, limits.FLOOD_BACKLOG),
            self._bytes / (settings.max_in_flight_mib * limits.MIB),
        )
        return share >= limits.FLOOD_ROOM_SHARE and newest_ms - waiting[0].sent_at_ms < 1000 * (count - 1)

    def next_run(self, *, needs_judge: bool) -> tuple[list[Input], bool]:
        """The inputs to commit together, and whether they are a flood. They stay here until they are done."""
        # A flood's last input is judged, and that verdict reads the rest.
        self._flooding &= len(self.waiting) > 1
        if needs_judge and not self._flooding:
            return [self.waiting[0]], False
        run: list[Input] = []
        size_bytes = 0
        for item in islice(self.waiting, min(_RUN_INPUTS, len(self.waiting) - self._flooding)):
            if size_bytes < limits.MIB:
                run.append(item)
                size_bytes += len(item.value)
        return run, self._flooding
