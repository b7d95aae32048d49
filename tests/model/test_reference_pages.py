import re
from pathlib import Path

from stream_app.model.actions import Reason
from stream_app.model.events import RejectionReason
from stream_app.model.outbound import ActionEvent, DeadLetter, ReviewNotice, RiskUpdate
from stream_app.model.policy import load_policy
from stream_app.model.rulings import Ruling

DOCS = Path(__file__).parents[2] / "docs"


POLICY_PAGES = "".join(
    (DOCS / f"{name}.md").read_text() for name in ("policy", "gates", "reviews", "rollout")
)


def numbers(table, path=""):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from numbers(value, f"{path}{key}.")
        elif type(value) in (int, float):
            yield path + key, value


def test_the_pages_give_every_number_and_category_of_the_default_policy():
    policy = load_policy().model_dump()
    stated = {key: float(value) for key, value in re.findall(r"\| `([\w.]+)` \| ([\d.]+) \|", POLICY_PAGES)}
    assert stated == dict(numbers(policy))
    assert [name for name in policy["categories"] if f"`{name}`" not in POLICY_PAGES] == []


def test_the_pages_examples_load_and_change_the_policy(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", POLICY_PAGES, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "policy.toml").write_text(example)
        assert load_policy(tmp_path / "policy.toml") != load_policy()


def test_the_pages_name_every_outbound_field_and_reason():
    pages = POLICY_PAGES + (DOCS / "events-out.md").read_text() + (DOCS / "http-api.md").read_text()
    events = ActionEvent, RiskUpdate, DeadLetter, Ruling, ReviewNotice
    fields = [name for event in events for name in event.__annotations__]
    assert [name for name in (*fields, *Reason, *RejectionReason) if f"`{name}`" not in pages] == []
