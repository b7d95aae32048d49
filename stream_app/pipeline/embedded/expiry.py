"""Finds the text that a live folder has kept too long. On Kafka, the topics' retention does this job."""

import asyncio
from contextlib import suppress

import orjson

from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic
from stream_app.pipeline.embedded.jsonl_log import JsonlLog
from stream_app.store.port import Store

_TEXT_FIELDS = {Topic.EVIDENCE: ("turns", "remarks", "exchanges", "case"), Topic.DEAD_LETTERS: ("excerpt",)}


async def sessions_with_text(log: JsonlLog) -> list[SessionKey]:
    keys: dict[SessionKey, None] = {}
    for topic, fields in _TEXT_FIELDS.items():
        async for run in log.read(topic, 0, log.end_offset(topic)):
            await asyncio.sleep(0)  # a server goes on answering meanwhile
            for _, line in run:
                # Damage is for `audit verify` to report.
                with suppress(orjson.JSONDecodeError, KeyError, TypeError):
                    record = orjson.loads(line)
                    if record["session_id"] and any(record.get(name) for name in fields):
                        keys[SessionKey(record["tenant"], record["session_id"])] = None
    return list(keys)


async def expired_among(keys: list[SessionKey], store: Store) -> list[SessionKey]:
    """The store must have caught up with the log."""
    return [key for key, control in zip(keys, await store.controls(keys), strict=True) if control is None]
