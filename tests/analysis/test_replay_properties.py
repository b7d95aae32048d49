"""What replay promises for any log."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.model.events import Verb
from tests.analysis.audits import Audit
from tests.core.gates import DOWN, GARBLED, TOO_LONG, confident, policy_with, rated
from tests.core.test_promises import fractions, outcomes

policies = st.sampled_from(
    [
        policy_with(text)
        for text in (
            "",
            "[thresholds]\nwarn = 0.2\nrestrict_tools = 0.4\nhuman_review = 0.5\nterminate = 0.8",
            "[thresholds]\nhuman_review = 1.0\nterminate = 1.0\nescalation_review = 0.8",
            "[patience]\ncalm_turns = 1\n[reviews]\nsample_share = 1.0",
            "[tool_gate]\nproceed_max = 1.0\n[answer_gate.thresholds]\nlow = 0.9",
            "shadow = true",
        )
    ]
)
failures = st.sampled_from([DOWN, GARBLED, TOO_LONG])
tool_checks = st.builds(rated, st.integers(0, 8)) | failures
traffic = st.one_of(
    st.tuples(st.just("say"), outcomes, st.sampled_from(["user", "user", "assistant"])),
    st.tuples(st.just("call"), st.sampled_from(["lookup", "edit", "mail", "pay"]), tool_checks),
    st.tuples(st.just("draft"), st.builds(confident, fractions) | failures),
    st.tuples(st.just("outside"), fractions),
    st.tuples(st.just("signal"), st.sampled_from(["session_end", "erase", "rejected"])),
)
answers = st.one_of(
    st.tuples(st.just("decide"), st.sampled_from(Verb), st.sampled_from(["r1", "r2"]), tool_checks),
    st.tuples(st.just("retry"), outcomes),
    st.tuples(st.just("reach_deadline")),
)
briefly = settings(max_examples=60)


def act(chat, name, *arguments):
    if name == "decide" and chat.review_seq:
        chat.decide(*arguments, new={"eur": chat.state.seq})
    elif name == "retry" and chat.state.wait:
        chat.retry(*arguments)
    elif name == "reach_deadline" and chat.state.next_deadline_ms and chat.review_seq:
        chat.reach_deadline()
    elif name == "draft":
        chat.draft(*arguments, risk_level="low")
    elif name not in ("decide", "retry", "reach_deadline"):
        getattr(chat, name)(*arguments)


@briefly
@given(
    st.lists(st.tuples(st.integers(0, 1), traffic | answers), min_size=10, max_size=40),
    policies,
    st.none() | st.tuples(st.integers(0, 20), policies),
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 6)), max_size=4),
)
def test_the_recorded_policy_finds_no_difference(run, policy, switch, repeats):
    """With failures, reviews, timers, a change of policy on the way, and batches published twice."""
    audit = Audit(policy)
    chats = [audit.session(), audit.session()]
    for number, (whose, action) in enumerate(run):
        if switch and switch[0] == number:
            audit.adopt(switch[1])
        chats[whose].policy = audit.policy
        act(chats[whose], *action)
    for end, length in repeats:
        audit.lines[end:end] = audit.lines[:end][-length:]

    for candidate in [None] if switch else [None, policy]:
        replayed = audit.replay(candidate)
        assert (replayed.decisions, replayed.changed) == (sum(chat.state.seq for chat in chats), 0)
        assert replayed.reviews["all"].before == replayed.reviews["all"].after
        assert replayed.unknown == {}


@briefly
@given(st.lists(traffic, min_size=3, max_size=20), policies, policies)
def test_the_first_change_is_what_the_candidate_would_have_done_live(run, recorded, candidate):
    audit = Audit(recorded)
    chats, expected = [audit.session(), Audit(candidate).session()], []
    for action in run:
        for chat in chats:
            act(chat, *action)
        was, now = (chat.decision for chat in chats)
        if (was.outcome, was.check) != (now.outcome, now.check):
            audit.lines.pop()  # the candidate would have asked the judge something else
            break
        pairs = [(was.standing.action, now.standing.action)]
        pairs += [(was.ruling.decision, now.ruling.decision)] if was.ruling else []
        if expected := [(was.state.seq, *pair) for pair in pairs if pair[0] != pair[1]][:1]:
            break
    assert [(each.seq, each.before, each.after) for each in audit.replay(candidate).sessions] == expected
