"""Audits made by the real core and sealed as a worker seals them, with the times and verdicts of a test."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

from stream_app.analysis.comparison import compare
from stream_app.analysis.reading import EVERYTHING, AuditReader
from stream_app.audit.codec import seal_entry
from stream_app.audit.keys import Keyring, Purpose
from stream_app.audit.recorded import RecordedPartition
from stream_app.core.recall import Recall
from stream_app.model.events import Event, EventKind, Hindsight
from stream_app.model.verdict import Answer
from tests.cli.in_process import run_turnwatch
from tests.core.dialogue import KEY, scored
from tests.core.gates import GATES, Gated
from tests.support.commands import SECRET

KEYRING = Keyring(SECRET)
START_MS = 1_800_000_000_000  # 2027-01-15T08:00Z
DAY_MS = 86_400_000


class Audit:
    def __init__(self, policy=GATES):
        self.lines, self._sessions = [], 0
        self.adopt(policy)

    def adopt(self, policy):
        self.policy = policy
        checkpoint = {"previous": None, "policy": policy.model_dump()}
        self.lines.append(KEYRING.seal(checkpoint, Purpose.AUDIT).data)

    def session(self, name=None, tenant=None, day=0):
        self._sessions += 1
        chat, last = Gated(self.policy), SimpleNamespace(link=None)
        key, lines = {"tenant": tenant, "session_id": name or f"s{self._sessions}"}, self.lines

        class Recording(Recall):
            def add(self, decision, case):
                super().add(decision, case)
                named = replace(decision, facts=replace(decision.facts, **key))
                entry = seal_entry(named, (), Answer(decision.outcome), last.link, KEYRING)
                last.link = entry.link
                lines.append(entry.audit.data)

        chat.recall, chat.now_ms = Recording(), START_MS + int(day * DAY_MS)
        return chat

    def scored(self, *scores, verb=None, report=None, **where):
        """A session with those scores, and then a reviewer's decision or a late report."""
        chat = self.session(**where)
        chat.play(*map(scored, scores))
        if verb:
            chat.decide(verb)
        if report:
            chat.send(Event(EventKind.LABEL, KEY, hindsight=Hindsight(report, "r1")))
        return chat

    def reader(self, scope=EVERYTHING):
        async def runs():
            for start in range(0, len(self.lines), 7):
                yield list(enumerate(self.lines[start : start + 7], start))

        async def source(reach):
            yield RecordedPartition(0, runs, None, "audit", "evidence", "line")

        return AuditReader(source, KEYRING, scope)

    def replay(self, candidate=None, scope=EVERYTHING):
        return asyncio.run(compare(self.reader(scope), candidate))

    def run(self, folder, command, *options, expect=0, env=None):
        folder.mkdir(exist_ok=True)
        (folder / "audit.jsonl").write_bytes(b"\n".join([*self.lines, b""]))
        env = {"TURNWATCH_SECRET": SECRET} | (env or {})
        return run_turnwatch(command, folder, *options, env=env, expect=expect)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)
