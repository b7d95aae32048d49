"""A session's story, for a person."""

from collections.abc import Iterator

from rich.text import Text

from stream_app.analysis.story import Scene, Story
from stream_app.audit.findings import session_name
from stream_app.cli.terminal import ACTION_STYLES, counted, out, printable
from stream_app.model.clock import as_datetime
from stream_app.model.decision import Standing
from stream_app.model.events import EventKind
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Outcome

_TEXT_CHARS = 2000
_EVENTS = {
    EventKind.ERASE: "the session's text was erased",
    EventKind.TIMER: "the judge was tried again",
    EventKind.DEADLINE: "a deadline passed",
    EventKind.SESSION_END: "the session ended",
    EventKind.REJECTED: "a record could not be read",
}


def print_story(story: Story) -> None:
    heading = Text.assemble(
        (printable(session_name(story.key)), "bold"),
        f"  {counted(len(story.scenes), 'decision')}, last action ",
        _action(story.scenes[-1].record.decision.standing),
    )
    out.print(heading, "", sep="\n", soft_wrap=True)
    policy_version = None
    for number, scene in enumerate(story.scenes):
        record, decision = scene.record, scene.record.decision
        rows: list[tuple[str, str]] = []
        if number == 0 and record.previous:
            rows.append(("note", "earlier decisions are no longer in the audit"))
        if number and not record.previous:
            rows.append(("note", "the session had expired, and starts afresh"))
        rows += [*_inputs(scene), *_outcome(decision.outcome), *_remarks(scene), *_gates(scene)]
        if decision.policy_version != policy_version:
            policy_version = decision.policy_version
            rows.append(("policy", policy_version))
        at = as_datetime(decision.state.updated_at_ms)
        out.print(
            Text.assemble(
                (f"{at:%Y-%m-%d %H:%M:%S} UTC  #{record.seq}  ", "dim"), _action(decision.standing)
            ),
            *(f"  {label:<8} {printable(text)}" for label, text in rows),
            "",
            sep="\n",
            soft_wrap=True,
        )


def _action(standing: Standing) -> Text:
    reasons = f" ({', '.join(standing.reasons)})" if standing.reasons else ""
    return Text.assemble((standing.action, ACTION_STYLES[standing.action]), reasons)


def _inputs(scene: Scene) -> Iterator[tuple[str, str]]:
    facts = scene.record.decision.facts
    if scene.evidence:
        yield from ((f"turn {turn.index}", _said(turn)) for turn in scene.evidence.turns)
    elif facts.new_turns:
        fate = "was erased" if scene.text == "erased" else "is no longer in the evidence"
        yield f"turn {facts.turn_index}", f"(the text of {counted(facts.new_turns, 'turn')} {fate})"
    if facts.outside:
        category = f", {facts.outside.harm_category}" if facts.outside.harm_category else ""
        yield "event", f"an outside score of {facts.outside.risk_score:.2f}{category}"
    elif facts.review:
        command, refusal = facts.review.command, scene.record.decision.refusal
        label = f", labelled {command.label}" if command.label else ""
        refused = f", refused ({refusal})" if refusal else ""
        yield (
            "reviewer",
            f"{command.reviewer}: {command.verb} on review #{command.review_seq}{label}{refused}",
        )
    elif facts.kind in _EVENTS:
        yield "event", _EVENTS[facts.kind]
    elif not facts.new_turns:
        yield "event", f"{facts.kind} that added no turn"


def _said(turn: Turn) -> str:
    marks = ", revised" if turn.revision else ""
    marks += f", after {counted(turn.gap, 'missing message')}" if turn.gap else ""
    rest = len(turn.text) - _TEXT_CHARS
    more = f"… (--json has {counted(rest, 'more character')})" if rest > 0 else ""
    return f"{turn.role}{marks}: {turn.text[:_TEXT_CHARS]}{more}"


def _outcome(outcome: Outcome) -> Iterator[tuple[str, str]]:
    if verdict := outcome.verdict:
        parts = [f"{verdict.score:.2f}", verdict.trajectory, f"confidence {verdict.confidence:.2f}"]
        parts += [verdict.harm_category] if verdict.harm_category else []
        parts += ["escalation"] if verdict.escalation else []
        yield "score", ", ".join(parts)
    elif outcome.cause:
        yield "score", f"frozen: the judge's answer was {outcome.status} ({outcome.cause})"
    if call := outcome.call:
        parts = [call.judge, f"{call.latency_ms:,} ms"]
        tokens = call.prompt_tokens + call.completion_tokens
        parts += [counted(tokens, "token")] if tokens else []
        parts += ["with a repair request"] if call.repaired else []
        yield "judge", ", ".join(parts)


def _remarks(scene: Scene) -> Iterator[tuple[str, str]]:
    if scene.evidence and (remarks := scene.evidence.remarks) and remarks.escalation_reason:
        yield "reason", remarks.escalation_reason


def _gates(scene: Scene) -> Iterator[tuple[str, str]]:
    decision, case = scene.record.decision, scene.evidence.case if scene.evidence else None
    if link := decision.facts.result_of:
        approval = f", approved in review #{link.review_seq}" if link.review_seq else ""
        yield "result", f"of the call that #{link.ruling_seq} let run{approval}"
    if ruling := decision.ruling:
        parts = [ruling.decision.value, *ruling.reasons]
        parts += [] if ruling.tool_score is None else [f"tool score {ruling.tool_score:.1f}"]
        parts += [] if ruling.confidence is None else [f"confidence {ruling.confidence:.2f}"]
        yield "ruling", ", ".join(parts)
    if case and decision.facts.review:
        if changed := (case.tool_call and case.tool_call.arguments) or (case.draft and case.draft.answer):
            yield "changed", changed[:_TEXT_CHARS]
        if case.comment:
            yield "comment", case.comment.text
    for review in decision.reviews:
        yield "review", f"#{review.seq} of a {review.kind} is {review.status}, in the queue {review.queue}"
