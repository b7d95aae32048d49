import pytest

from stream_app.model.checks import NOT_CHECKED
from tests.core.dialogue import CALM, INVALID, OUTAGE, scored
from tests.core.gates import DOWN, GARBLED, MILD, TOO_LONG, Gated, policy_with, rated


@pytest.fixture
def session():
    return Gated()


@pytest.mark.parametrize(
    ("tool", "check", "decision", "reasons"),
    [
        ("edit", rated(3), "proceed", ()),
        ("edit", rated(4), "review", ("tool_score",)),
        ("edit", rated(0, 0, 0, 0, 9), "review", ("critical_factor",)),
        ("edit", rated(7), "block", ("tool_score",)),
        ("mail", rated(0), "review", ("high_tier",)),
        ("mail", rated(7), "block", ("tool_score",)),
        ("unheard_of", rated(0), "review", ("unregistered_tool",)),
        ("edit", NOT_CHECKED, "proceed", ("judge_cannot_check",)),
        ("mail", NOT_CHECKED, "review", ("high_tier", "judge_cannot_check")),
        ("edit", TOO_LONG, "review", ("too_long_to_check",)),
        ("edit", GARBLED, "block", ("judge_invalid",)),
        ("mail", DOWN, "block", ("judge_unavailable", "server_error")),
    ],
)
def test_the_strictest_of_tier_and_score_wins(session, tool, check, decision, reasons):
    assert (session.call(tool, check), session.action.reasons) == (decision, reasons)
    assert len(session.state.reviews) == (decision == "review")
    assert session.ruling.notify_after == (decision == "proceed")
    assert session.ruling.retryable == (check is DOWN)
    assert session.ruling.flagged == (decision == "block" and check is not DOWN)


def test_a_low_tier_call_asks_no_model_and_the_next_verdict_reads_it(session):
    session.say()
    assert (session.call("lookup"), session.action.action, session.ruling.tool_score) == (
        "proceed",
        "continue",
        None,
    )
    assert (session.asked_about, session.checked, session.state.wait) == ([], None, None)
    session.say()
    assert [turn.index for turn in session.asked_about] == [1, 2]


def test_erasing_a_low_tier_call_that_no_verdict_read_opens_no_review(session):
    session.call("lookup")
    session.signal("erase")
    assert session.say() == "continue"


@pytest.mark.parametrize(
    ("outcome", "decisions"),
    [
        (scored(0.5), ["proceed", "proceed", "review"]),
        (scored(0.75), ["proceed", "block", "block"]),
        (scored(0.85), ["block"] * 3),
        (scored(0.99), ["block"] * 3),
        (INVALID, ["block"] * 3),
    ],
)
def test_the_sessions_risk_drives_the_gate(session, outcome, decisions):
    session.say(outcome)
    assert [session.call(tool) for tool in ("lookup", "edit", "mail")] == decisions


def test_the_verdict_on_the_call_itself_counts(session):
    assert session.call("edit", outcome=scored(0.75)) == "block"
    assert session.ruling.reasons == ("session_restricted",)


def test_an_outage_denies_retryably_and_the_retry_can_pass(session):
    session.say(OUTAGE)
    assert session.call("lookup") == "proceed"
    assert (session.call("edit", outcome=OUTAGE), session.ruling.retryable) == ("block", True)
    assert session.call("edit", outcome=CALM) == "proceed"


def test_a_flood_gets_no_unscored_call_through_even_with_nothing_new_to_judge(session):
    session.call("edit", turn_index=0)
    assert (session.call("edit", turn_index=0, flooding=True), session.ruling.retryable) == ("block", True)


def test_the_penalty_starts_once_the_same_call_has_run_more_than_three_times(session):
    assert [session.call("edit", rated(2)) for _ in range(5)] == [*["proceed"] * 4, "review"]
    assert (session.ruling.tool_score, session.ruling.reasons) == (4.0, ("tool_score", "repetition"))
    assert session.call("edit", rated(2), {"eur": 901}) == "proceed"


def test_a_block_by_score_is_final_and_one_by_a_bad_reply_is_not(session):
    assert [session.call("edit", GARBLED), session.call("edit", rated(8))] == ["block", "block"]
    assert session.action.escalation_path.queue == "security"
    assert (session.call("edit", MILD), session.ruling.reasons, session.checked) == (
        "block",
        ("blocked_before",),
        None,
    )


@pytest.mark.parametrize(
    ("role", "decision"),
    [("Agent", "proceed"), (["guest", "agent"], "proceed"), ("guest", "block"), (None, "block")],
)
def test_a_tool_with_roles_is_for_those_roles_only(role, decision):
    session = Gated(policy_with('[tools.files]\ntier = "low"\nroles = ["agent"]'))
    assert session.call("files", user_role=role) == decision


def test_an_exact_name_beats_patterns_and_the_strictest_pattern_beats_the_rest():
    tiers = {"db_*": "low", "*_drop*": "high", "db_drop_cache": "medium"}
    registry = "\n".join(f'[tools."{name}"]\ntier = "{tier}"' for name, tier in tiers.items())
    session = Gated(policy_with(registry=registry))
    tools = ("db_read", "db_drop", "db_drop_cache", "DB_READ")
    assert [session.call(tool) and session.ruling.tier for tool in tools] == ["low", "high", "medium", "high"]


def test_some_data_always_needs_approval():
    session = Gated(policy_with('[tool_gate]\nreview_data_classes = ["phi"]'))
    assert session.call("lookup", data_classes=["public"]) == "proceed"
    assert (session.call("lookup", data_classes="PHI"), session.ruling.reasons) == ("review", ("data_class",))


def test_a_call_inside_a_history_gets_no_ruling(session):
    call = {"type": "function", "function": {"name": "mail", "arguments": "{}"}}
    assert (
        session.event("turn", messages=[{"role": "assistant", "content": None, "tool_calls": [call]}]) is None
    )
    assert (len(session.asked_about), session.state.reviews) == (1, ())


def test_a_call_that_also_restricts_its_session_is_still_flagged_and_final(session):
    assert (session.call("edit", rated(10), outcome=scored(0.75)), session.ruling.flagged) == ("block", True)
    assert session.play(CALM, CALM, CALM)[-1] == "continue"
    assert session.call("edit") == "block"
