"""One assigned partition of the turns topic: sends each record to its lane, or on to its own partition."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, NoReturn

import structlog
from aiokafka import ConsumerRecord

from stream_app.intake.cloudevents import HEADER_PREFIX, binary_attributes
from stream_app.kafka.progress import Progress
from stream_app.kafka.publisher import Outgoing, Place, Publisher
from stream_app.kafka.reading import header
from stream_app.kafka.topics import Layout
from stream_app.model.errors import OutageError
from stream_app.model.events import EventKind, Rejection
from stream_app.model.outbound import Topic
from stream_app.pipeline.batcher import Batcher
from stream_app.pipeline.context import Context
from stream_app.pipeline.inputs import Input, admit, control_record, dead_letter
from stream_app.pipeline.partition import Partition
from stream_app.pipeline.room import Room

logger = structlog.get_logger()

FROM_FILE_HEADER = "turnwatch-from-file"
# A forwarded record is still known by its first position, so forwarding it twice counts once.
_ORIGIN_HEADER = "turnwatch-origin"
_KEPT_HEADERS = (FROM_FILE_HEADER, HEADER_PREFIX, "content-type")


class _Stray(NamedTuple):
    records: list[tuple[Place, Outgoing]]
    done: Callable[[None], None]


class Assignment:
    def __init__(
        self,
        number: int,
        partition: Partition | None,
        layout: Layout,
        publisher: Publisher,
        room: Room,
        context: Context,
    ) -> None:
        """`partition` is None for one that was added after sessions had their homes."""
        self.partition = partition
        self.progress = Progress()
        self._number, self._layout, self._publisher, self._room = number, layout, publisher, room
        self._keyring = context.keyring
        self._strays = Batcher(self._forward)
        self._sizes: dict[int, int] = {}  # of unfinished records, by ticket

    def jobs(self) -> list[Callable[[], Awaitable[NoReturn]]]:
        return [self._strays.run, *([self.partition.serve_through_outages] if self.partition else [])]

    def abandon(self) -> None:
        """Call once its jobs have ended. The unfinished records go to the partition's next owner."""
        while self._sizes:
            self._room.leave(self._sizes.popitem()[1])

    def receive(self, record: ConsumerRecord) -> None:
        value = record.value or b""
        ticket = self.progress.start(record.offset)
        self._sizes[ticket] = len(value)
        self._room.enter(len(value))

        def done(_: object) -> None:
            self.progress.finish(ticket)
            self._room.leave(self._sizes.pop(ticket))

        # The timestamp tells this record from one at the same offset of a recreated topic.
        position, from_file = f"{self._number}-{record.offset}-{record.timestamp}", False
        attributes = None
        if record.headers:
            origin = header(record, _ORIGIN_HEADER)
            position = origin[:64].decode(errors="replace") if origin else position
            from_file = header(record, FROM_FILE_HEADER) is not None
            attributes = binary_attributes(record.headers)
        parsed = admit(record.value, record.key, self._keyring, attributes)
        item = Input(parsed, value, position, record.timestamp, from_file, done)
        if self.partition and (
            parsed.key is None or self._layout.home(parsed.key.session_id) == self._number
        ):
            self.partition.submit(item)
        else:
            self._strays.submit(_Stray(self._redirect(item, record.headers), done), len(value))

    def _redirect(
        self, item: Input, sent_headers: Sequence[tuple[str, bytes]]
    ) -> list[tuple[Place, Outgoing]]:
        parsed, value, records = item.parsed, item.value, []
        key = parsed.key.session_id.encode() if parsed.key else None
        headers = [(name, text) for name, text in sent_headers if name.startswith(_KEPT_HEADERS)]
        if isinstance(parsed, Rejection):
            # It may be too large to forward, so only word of it goes on, which is no CloudEvent.
            headers = [(FROM_FILE_HEADER, b"")] if item.from_file else []
            place = Topic.DEAD_LETTERS, self._number % self._layout.counts[Topic.DEAD_LETTERS]
            records.append((place, Outgoing(key, dead_letter(parsed, value, item.position).value)))
            if parsed.key:
                value = control_record(EventKind.REJECTED, parsed.key, item.position, self._keyring).value
        if parsed.key:
            headers.append((_ORIGIN_HEADER, item.position.encode()))
            home = Topic.TURNS, self._layout.home(parsed.key.session_id)
            records.append((home, Outgoing(key, value, headers, max(0, item.sent_at_ms))))
        return records

    async def _forward(self, strays: list[_Stray]) -> list[None]:
        grouped: defaultdict[Place, list[Outgoing]] = defaultdict(list)
        for stray in strays:
            for place, outgoing in stray.records:
                grouped[place].append(outgoing)
        while True:
            try:
                await self._publisher.publish(grouped)
            except OutageError as error:
                logger.warning("forwarding_failed", partition=self._number, cause=str(error))
                await asyncio.sleep(1)
            else:
                return [stray.done(None) for stray in strays]
