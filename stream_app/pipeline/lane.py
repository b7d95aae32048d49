"""One session's waiting inputs, in order."""

from collections import deque
from itertools import islice

from stream_app.model import limits
from stream_app.pipeline.inputs import Input

_FLOOD_SPAN_MS = 1000 * limits.FLOOD_BACKLOG / limits.FLOOD_INPUTS_PER_S
_RUN_INPUTS = 200


class Lane:
    def __init__(self) -> None:
        self.waiting: deque[Input] = deque()
        self._flooding = False

    def add(self, item: Input) -> None:
        self.waiting.append(item)
        if len(self.waiting) >= limits.FLOOD_BACKLOG and not item.from_file:
            # The sender's clock decides, so a backlog of ours is never held against a session.
            span_ms = item.sent_at_ms - self.waiting[-limits.FLOOD_BACKLOG].sent_at_ms
            self._flooding |= span_ms < _FLOOD_SPAN_MS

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
