import re
from pathlib import Path

from stream_app.model.actions import Reason
from stream_app.model.events import RejectionReason
from stream_app.model.outbound import ActionEvent, DeadLetter, RiskUpdate
from stream_app.model.policy import load_policy

DOCS = Path(__file__).parents[2] / "docs"


def test_the_policy_page_gives_every_number_and_category_of_the_default():
    page, policy = (DOCS / "policy.md").read_text(), load_policy().model_dump()
    stated = {key: float(value) for key, value in re.findall(r"\| `(\w+\.\w+)` \| ([\d.]+) \|", page)}
    tables = ("thresholds", "patience")
    assert stated == {f"{table}.{key}": value for table in tables for key, value in policy[table].items()}
    assert [name for name in policy["categories"] if f"`{name}`" not in page] == []


def test_the_policy_pages_examples_load_and_change_the_policy(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "policy.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "policy.toml").write_text(example)
        assert load_policy(tmp_path / "policy.toml") != load_policy()


def test_the_outbound_page_names_every_field_and_reason():
    page = (DOCS / "events-out.md").read_text()
    fields = [name for event in (ActionEvent, RiskUpdate, DeadLetter) for name in event.__annotations__]
    assert [name for name in (*fields, *Reason, *RejectionReason) if f"`{name}`" not in page] == []
