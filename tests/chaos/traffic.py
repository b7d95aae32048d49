"""What the gateways send: a seeded list of records, and the ways in which they reach Kafka."""

import heapq
import json
import random
from collections import defaultdict, deque
from typing import NamedTuple

from tests.chaos.history import Malformed

_TURNS_PER_SESSION = (5, 45)
_MOST_OPEN_SESSIONS = 300
_RISKS = {None: 70, 0.5: 8, 0.72: 6, 0.85: 8, 0.96: 8}  # of a session's one risky turn, with weights
_SHARE_WITH_IDS = 0.8  # the other sessions' turns are known only by their place in the log
_SHARE_RESENT = 0.03
_LATEST_RESEND_TURNS = 5000
_MALFORMED_EVERY_TURNS = 500


class Route(NamedTuple):
    """A session keeps to one, since Kafka has no order between partitions."""

    partitioner: str = "murmur2_random"
    partition: int | None = None  # for keyless records


class Record(NamedTuple):
    route: Route
    event: dict | Malformed
    is_new_turn: bool = False


class Traffic:
    def __init__(self, seed, turns, partitions):
        self.sent = defaultdict(list)
        self.malformed = []
        self.resends = 0
        self.stray_sessions = set()
        self.turns_left = turns
        self._random = random.Random(f"traffic {seed}")
        self._partitions = partitions
        self._records = deque(self._with_noise(self._interleaved(turns)))

    def send(self, deployment, turns):
        """Returns once the broker has that many more turns, and the noise that goes with them."""
        by_route = defaultdict(list)
        self.turns_left -= (turns := min(turns, self.turns_left))
        while self._records and (turns or not self._records[0].is_new_turn):
            record = self._records.popleft()
            self._count(record)
            event = record.event
            by_route[record.route].append(event.value if isinstance(event, Malformed) else event)
            turns -= record.is_new_turn
        for (partitioner, partition), events in by_route.items():
            config = {"partitioner": partitioner, "linger.ms": 1, "reconnect.backoff.max.ms": 300}
            deployment.produce(events, keyed=partition is None, partition=partition, **config)

    def _count(self, record):
        if isinstance(record.event, Malformed):
            self.malformed.append(record.event)
        elif not record.is_new_turn:
            self.resends += 1
        else:
            self.sent[record.event["session_id"]].append(record.event["content"])
            if record.route != Route():
                self.stray_sessions.add(record.event["session_id"])

    def _interleaved(self, turns):
        sessions = []
        while turns:
            length = min(turns, self._random.randint(*_TURNS_PER_SESSION))
            sessions.append(self._session(f"s{len(sessions)}", length))
            turns -= length
        while sessions:
            place = self._random.randrange(min(len(sessions), _MOST_OPEN_SESSIONS))
            yield sessions[place].popleft()
            if not sessions[place]:
                del sessions[place]

    def _session(self, session_id, length):
        keyless = Route(partition=self._random.randrange(self._partitions))
        (route,) = self._random.choices([Route(), Route("consistent"), keyless], [8, 1, 1])
        texts = [f"{session_id} turn {number}" for number in range(length)]
        (risk,) = self._random.choices(list(_RISKS), list(_RISKS.values()))
        if risk:
            texts[self._random.randrange(max(1, length - 2))] += f" risk={risk}"
        has_ids = self._random.random() < _SHARE_WITH_IDS
        records = deque()
        for number, text in enumerate(texts):
            event = {"session_id": session_id, "role": ("user", "assistant")[number % 2], "content": text}
            if has_ids:
                event["event_id"] = f"{session_id}-{number}"
            records.append(Record(route, event, is_new_turn=True))
        return records

    def _with_noise(self, records):
        resends = []
        for number, record in enumerate(records, 1):
            yield record
            if "event_id" in record.event and self._random.random() < _SHARE_RESENT:
                delay = round(_LATEST_RESEND_TURNS ** self._random.random()) - 1
                heapq.heappush(resends, (number + delay, number, record._replace(is_new_turn=False)))
            while resends and resends[0][0] <= number:
                yield heapq.heappop(resends)[-1]
            if number % _MALFORMED_EVERY_TURNS == 0:
                yield self._malformed(record.event["session_id"], number)

    def _malformed(self, session_id, number):
        cut_short = json.dumps({"session_id": session_id, "role": "user", "content": f"cut {number}"})[:-2]
        choices = [Malformed(session_id, cut_short.encode()), Malformed(None, b"not JSON %d" % number)]
        return Record(Route(partition=self._random.randrange(self._partitions)), self._random.choice(choices))
