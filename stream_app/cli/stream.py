"""`turnwatch send` and `turnwatch tail`."""

from collections.abc import AsyncIterator
from contextlib import suppress

import orjson
from pydantic import TypeAdapter, ValidationError
from rich.text import Text

from stream_app.audit.findings import session_name
from stream_app.cli.process import run
from stream_app.cli.progress import FileProgress
from stream_app.cli.terminal import ACTION_STYLES, complain, counted, err, out, print_json, printable
from stream_app.kafka.clients import follow_actions, open_sender
from stream_app.kafka.connection import Cluster
from stream_app.model.events import SessionKey
from stream_app.model.outbound import ActionEvent, Topic
from stream_app.model.settings import load_settings

_ACTION = TypeAdapter(ActionEvent)


def send(paths: list[str], as_json: bool) -> int:
    settings = load_settings()
    cluster, progress = Cluster.of(settings), FileProgress(paths, "Sending")

    async def work() -> None:
        async with open_sender(cluster) as sender:
            with progress:
                async for records in progress.playback.play(paths):
                    progress.started += len(records)
                    await sender.send(records)
                    progress.advance(len(records))

    run(work(), settings)
    topic = cluster.name(Topic.TURNS)
    if as_json:
        counts = {"sent": progress.finished, "bad_inputs": progress.problem_count}
        print_json({"topic": topic, **counts, "problems": progress.problems})
    else:
        out.print(f"Sent {counted(progress.finished, 'event')} to {topic}.", soft_wrap=True)
    return int(bool(progress.problem_count))


def tail(from_start: bool, session_id: str | None, count: int | None, as_json: bool) -> None:
    settings = load_settings()
    cluster = Cluster.of(settings)

    async def work() -> None:
        shown, warned = 0, False
        async with follow_actions(cluster, from_start=from_start) as values:
            err.print(f"Watching {cluster.name(Topic.ACTIONS)}. Ctrl-C stops.", soft_wrap=True)
            async for action, value in _actions(values):
                if session_id not in (None, action.session_id):
                    continue
                if action.shadow and not warned:
                    complain("SHADOW MODE: actions with a shadow are recorded, and not enforced.")
                    warned = True
                if as_json:
                    print_json(orjson.loads(value))
                else:
                    out.print(_line(action), soft_wrap=True)
                shown += 1
                if shown == count:
                    return

    with suppress(KeyboardInterrupt):
        run(work(), settings)


async def _actions(values: AsyncIterator[bytes]) -> AsyncIterator[tuple[ActionEvent, bytes]]:
    async for value in values:
        try:
            yield _ACTION.validate_json(value), value
        except ValidationError:
            complain("Skipped a record that is not an action.")


def _line(action: ActionEvent) -> Text:
    name = session_name(SessionKey(action.tenant, action.session_id))
    decided = action.shadow or action
    return Text.assemble(
        (f"{action.decided_at.astimezone():%H:%M:%S}  ", "dim"),
        (f"{action.action:<15}", ACTION_STYLES[action.action]),
        printable(name),
        (f"  SHADOW, would be {decided.action}", "bold yellow") if action.shadow else "",
        "" if action.turn_index is None else f"  turn {action.turn_index}",
        f"  ruling {decided.ruling.decision}" if decided.ruling else "",
        *(f"  {review.kind} review {review.status}" for review in action.reviews),
        f"  ({', '.join(decided.reasons)})" if decided.reasons else "",
    )
