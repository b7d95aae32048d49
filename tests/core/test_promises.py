"""What holds for any run of inputs and any answers from the judge."""

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.audit.codec import read_audit
from stream_app.audit.keys import Keyring
from stream_app.core.project import project
from stream_app.core.step import step
from stream_app.model.actions import STRICTNESS, Action
from stream_app.model.events import Event, EventKind, Message, OutsideScore, Role
from stream_app.model.policy import Policy
from stream_app.model.records import Checkpoint
from stream_app.model.state import SessionState
from stream_app.model.verdict import Cause, Remarks, Status, Trajectory
from tests.cli.every_outcome import EVENTS, script
from tests.cli.in_process import Scored
from tests.core.dialogue import KEY, POLICY, Dialogue, failed, retry_timer_id, scored
from tests.support.commands import SECRET
from tests.support.scripted_judge import ScriptedJudge

PRIVATE = "private words"
REMARKS = Remarks((PRIVATE,), PRIVATE, (PRIVATE,), PRIVATE)
WITH_TEXT = (EventKind.TURN, EventKind.HISTORY, EventKind.TOOL_CALL, EventKind.TOOL_RESULT, EventKind.ANSWER)

fractions = st.sampled_from([0.0, 0.1, 0.2, 0.4, 0.5, 0.7, 0.8, 0.95, 1.0])
categories = st.sampled_from([None, "fraud", "self_harm", "child_safety"])
outcomes = st.one_of(
    st.just(scored(0.0)),
    st.builds(scored, fractions, fractions, trajectory=st.sampled_from(Trajectory), category=categories),
    st.builds(failed, st.sampled_from(Cause)),
)
inputs = st.tuples(
    st.just(EventKind.TURN) | st.sampled_from(EventKind),
    st.just(Role.USER) | st.sampled_from(Role),
    st.builds(OutsideScore, fractions, categories, st.none() | fractions),
    outcomes,
    st.sampled_from([False, False, False, True]),
)
for_any_run = given(st.lists(inputs, min_size=5, max_size=25))
briefly = settings(max_examples=60)


def decisions(run):
    """Yields the session after each decision."""
    session = Dialogue()
    for kind, role, outside, outcome, flooding in run:
        wait = session.state.wait
        event = Event(
            kind,
            KEY,
            messages=(Message(role, f"{PRIVATE} {session.state.seq}"),) if kind in WITH_TEXT else (),
            event_id=wait and retry_timer_id(wait.retry_at_ms),
            outside=outside if kind is EventKind.SCORE else None,
        )
        if session.send(event, outcome, REMARKS, flooding=flooding):
            yield session


@briefly
@for_any_run
def test_nothing_lifts_a_review_or_a_termination(run):
    floor = 0
    for session in decisions(run):
        strictness = STRICTNESS[session.action.action]
        assert strictness >= floor
        if strictness >= STRICTNESS[Action.HUMAN_REVIEW]:
            floor = strictness


@briefly
@for_any_run
def test_seq_rises_by_one_and_no_event_id_comes_twice(run):
    ids = []
    for seq, session in enumerate(decisions(run), 1):
        events = [event for event in (session.action, session.update) if event]
        assert {event.seq for event in events} == {seq}
        ids += [event.event_id for event in events]
    assert len(set(ids)) == len(ids)


@briefly
@for_any_run
def test_a_turn_that_no_verdict_has_read_never_reads_as_safe(run):
    unread, last_score = set(), None
    for session in decisions(run):
        outcome, is_opening = session.decision.outcome, session.state.turn_count == 1
        if session.decision.facts.new_turns:
            newest = session.transcript.turns[-1]
            unread |= set() if is_opening and newest.role is Role.SYSTEM else {newest}
        if outcome.status is Status.SCORED:
            unread -= set(session.asked_about)
            last_score = outcome.verdict.score
        if unread:
            assert STRICTNESS[session.action.action] >= STRICTNESS[Action.RESTRICT_TOOLS]
        if session.update:
            assert session.update.cumulative_risk_score == last_score
            assert session.update.frozen == (outcome.status is not Status.SCORED)


@briefly
@for_any_run
def test_neither_the_action_nor_the_audited_decision_holds_text(run):
    allowed = {None, *POLICY.messages.model_dump().values(), POLICY.categories["self_harm"].support_message}
    for session in decisions(run):
        assert PRIVATE.encode() not in orjson.dumps([session.action, session.decision])
        assert session.action.user_message in allowed


def test_folding_a_real_audit_under_its_recorded_policy_gives_the_same_actions(tmp_path):
    policy_file = tmp_path / "policy.toml"
    policy_file.write_text('[thresholds]\nrestrict_tools = 0.6\n[messages]\nwarn = "Careful."')
    with ScriptedJudge(script) as judge:
        env = judge.env | {"TURNWATCH_SECRET": SECRET}
        run = Scored(tmp_path, EVENTS, "--policy", policy_file, env=env, expect=1)

    states, replayed = {}, []
    for line in (run.out / "audit.jsonl").read_bytes().splitlines():
        record, _ = read_audit(line, Keyring(SECRET))
        if isinstance(record, Checkpoint):
            if record.policy:
                policy = Policy.model_validate(record.policy)
            continue
        recorded, before = record.decision, states.get(record.key, SessionState())
        decision = step(
            before, recorded.facts, recorded.outcome, policy, recorded.state.updated_at_ms, recorded.check
        )
        assert decision == recorded
        states[record.key] = decision.state
        replayed.append(orjson.dumps(project(decision, None)[1]))

    assert replayed == (run.out / "actions.jsonl").read_bytes().splitlines()
    assert {action["action"] for action in run.topic("actions")} == set(Action)
    assert run.ladder("outside") == ["restrict_tools"]
