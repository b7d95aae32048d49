"""Writes real audits with the embedded engine, and checks them, in this process."""

import json
from contextlib import asynccontextmanager

from stream_app.analysis.verification import Verification
from stream_app.audit.keys import Keyring
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.policy import load_policy
from stream_app.model.settings import Settings
from stream_app.model.verdict import Answer, Cause, Outcome, Status
from stream_app.pipeline.context import Context
from stream_app.pipeline.embedded.engine import Mode, open_engine
from stream_app.pipeline.embedded.recorded import recorded_in_folder
from stream_app.pipeline.inputs import control_record
from tests.support.commands import SECRET, turn

KEYRING = Keyring(SECRET)


class FixedJudge:
    """The audit's shape does not depend on what a judge says."""

    def __init__(self, outcome):
        self._answer = Answer(outcome)

    async def assess(self, question):
        return self._answer

    def is_accepting(self):
        return True


REFUSING = FixedJudge(Outcome(Status.INVALID, cause=Cause.REFUSAL))
SILENT = FixedJudge(Outcome(Status.NOT_ASKED))


class Writer:
    def __init__(self, engine, keyring):
        self._engine, self._keyring = engine, keyring

    async def send(self, value):
        await self._engine.submit(value, from_file=True)
        await self._engine.drain()

    async def turns(self, session_ids):
        """One turn for each letter, in that order."""
        for session_id in session_ids:
            await self.send(json.dumps(turn(session_id, f"words of {session_id}")).encode())

    async def erase(self, session_id):
        key = SessionKey(None, session_id)
        await self.send(control_record(EventKind.ERASE, key, "erase", self._keyring).value)


@asynccontextmanager
async def writing(folder, mode=Mode.FRESH_RUN, keyring=KEYRING, judge=REFUSING, **chosen):
    settings = Settings(**chosen)
    context = Context.of(settings, load_policy(), judge, keyring)
    async with open_engine(folder, mode, settings, context) as engine:
        yield Writer(engine, keyring)


async def check(folder, keyring=KEYRING):
    verification = Verification(keyring)
    await verification.check(recorded_in_folder(folder))
    return verification


async def found(folder, keyring=KEYRING):
    """Each finding's kind and the sessions that it names, such as `gap a`."""
    return [
        " ".join((finding.kind, *sorted(key.session_id for key in finding.sessions)))
        for finding in (await check(folder, keyring)).findings
    ]


class Lines(list):
    """A topic's file, saved when the `with` block ends."""

    def __init__(self, folder, topic="audit"):
        self.path = folder / f"{topic}.jsonl"
        super().__init__(self.path.read_bytes().splitlines())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.path.write_bytes(b"".join(line + b"\n" for line in self))

    def at(self, session_id, seq):
        """The record's index. A checkpoint has no session."""
        return [(each["session_id"], each["seq"]) for each in map(json.loads, self)].index((session_id, seq))

    def remove_records(self, session_id, *seqs):
        for seq in seqs:
            del self[self.at(session_id, seq)]

    def edit(self, session_id, seq, old, new):
        index = self.at(session_id, seq)
        assert old in self[index]
        self[index] = self[index].replace(old, new, 1)
