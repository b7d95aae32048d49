"""Decides each actor's inputs one at a time, so that a file's strikes do not depend on who finishes first."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from stream_app.audit.codec import Entry
from stream_app.model.events import Event, SessionKey
from stream_app.pipeline.inputs import Input


class ActorOrder:
    def __init__(self, start: Callable[[Input], None]) -> None:
        self._start = start
        self._actor_of: dict[SessionKey, str] = {}  # the first, so that a session stays in one queue
        self._queues: dict[tuple[str | None, str], deque[Input]] = {}

    def submit(self, item: Input) -> None:
        key = item.parsed.key
        if key and isinstance(item.parsed, Event) and item.parsed.actor_id:
            self._actor_of.setdefault(key, item.parsed.actor_id)
        if key is None or key not in self._actor_of:
            self._start(item)
            return
        actor = key.tenant, self._actor_of[key]
        queue = self._queues.setdefault(actor, deque())

        def done(entry: Entry | None) -> None:
            queue.popleft()
            if queue:
                self._start(queue[0])
            else:
                del self._queues[actor]
            item.done(entry)

        queue.append(replace(item, done=done))
        if len(queue) == 1:
            self._start(queue[0])
