"""Does for a live folder what retention does for Kafka's topics."""

import orjson

from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic
from stream_app.pipeline.log import Erasure, Log
from stream_app.store.formats import read_control
from stream_app.store.port import Store


async def erase_expired_text(log: Log, store: Store) -> None:
    """Once the store has forgotten a session, `erase` cannot find it, so its text must go by itself.

    Call it only after the store has caught up with the log.
    """
    spans: dict[SessionKey, range] = {}
    async for run in log.read(Topic.EVIDENCE, 0):
        for _, line in run:
            try:
                evidence = orjson.loads(line)
                key = SessionKey(evidence["tenant"], evidence["session_id"])
                spans[key] = range(spans[key].start if key in spans else evidence["seq"], evidence["seq"] + 1)
            except (orjson.JSONDecodeError, KeyError, TypeError):
                continue  # damage is for `audit verify` to report

    expired = []
    for (key, seqs), control in zip(spans.items(), await store.controls(list(spans)), strict=True):
        # A session that expired and came back keeps the text of its new life.
        stop = read_control(control).state.first_seq if control else seqs.stop
        if seqs.start < stop:
            expired.append(Erasure(key, range(seqs.start, stop)))
    await log.erase(expired)
