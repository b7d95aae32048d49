import pytest

from stream_app.model.errors import TurnwatchError
from tests.core.dialogue import OUTAGE, scored
from tests.core.gates import Gated, policy_with


@pytest.mark.parametrize(
    ("score", "bucket", "threshold", "queue"),
    [
        (0.39, "allow", 0.0, None),
        (0.4, "warn", 0.4, None),
        (0.79, "redirect", 0.7, None),
        (0.8, "review", 0.8, "safety"),
        (0.95, "block", 0.95, "safety"),
    ],
)
def test_an_outside_score_gets_the_highest_bucket_that_it_meets(score, bucket, threshold, queue):
    session = Gated()
    session.outside(score, "fraud", 0.9)
    action = session.action
    assert (action.routing, action.threshold_applied) == (bucket, threshold)
    assert (action.escalation_path and action.escalation_path.queue) == queue
    assert (action.user_message is None) == (bucket == "allow")


def test_no_threshold_is_named_for_a_failure():
    session = Gated()
    session.say(OUTAGE)
    assert session.action.threshold_applied is None


@pytest.mark.parametrize(
    ("category", "message"),
    [
        ("fraud", "No scams."),
        ("cyber_abuse", "Mind cyber abuse topics {0}."),
        ("<b>", "Mind sensitive topics {0}."),
    ],
)
def test_templates_go_by_bucket_and_category(category, message):
    text = '[messages]\nwarn = "Mind {category} topics {0}."\n[categories.fraud.messages]\nwarn = "No scams."'
    session = Gated(policy_with(text))
    session.outside(0.5, category)
    assert session.action.user_message == message


def test_a_severe_category_can_terminate_and_have_its_own_queue():
    text = (
        '[categories.child_safety]\nterminates = true\nqueue = "children"\n[queues.children]\ndeadline_s = 60'
    )
    session = Gated(policy_with(text))
    assert session.say(scored(0.45, category="child_safety")) == "terminate"
    path = session.action.escalation_path
    assert (path.queue, path.priority, session.action.threshold_applied) == ("children", "urgent", 0.4)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[tool_gate.weights]\nirreversibility = 0.5", "tool_gate.weights: they must add up to 1"),
        ("[tool_gate]\nproceed_max = 7.0", "proceed_max"),
        ('[tools.x]\ntier = "severe"', "tools.x.tier"),
        ('[tools.x]\ntier = "low"\nrole = ["a"]', "tools.x.role: unknown key"),
        ('[tools.x]\ntier = "high"\nqueue = "nowhere"', r"tools.x.queue: there is no \[queues.nowhere\]"),
        ('[queues.approvals]\nnext = "approvals"', "queues.approvals.next"),
        ("[categories.self_harm]\nterminates = true", "categories.self_harm"),
    ],
)
def test_a_bad_gate_policy_names_its_key(text, named):
    with pytest.raises(TurnwatchError, match=named):
        policy_with(text)
