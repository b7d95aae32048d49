import json
from pathlib import Path

import pytest

from tests.cli.in_process import run_turnwatch

DOCS = Path(__file__).parents[2] / "docs"
VARIED = """
tenants.acme = { shadow = true, thresholds.warn = 0.1 }
experiment = { name = "trial", share = 0.1, thresholds.human_review = 0.9 }
"""


@pytest.fixture
def check(tmp_path):
    def check(policy, *cases, expect=0, text=None):
        (tmp_path / "policy.toml").write_text(policy)
        tables = "".join(f"[[case]]\n{case.replace('; ', chr(10))}\n" for case in cases)
        (tmp_path / "cases.toml").write_text(tables if text is None else text)
        files = tmp_path / "policy.toml", "--cases", tmp_path / "cases.toml"
        done = run_turnwatch("policy", "check", *files, "--json", expect=expect)
        return done.stderr if expect == 2 else json.loads(done.stdout)

    return check


def test_the_example_cases_pass_under_the_example_policy_and_not_under_another(tmp_path):
    cases = "--cases", DOCS / "example-cases.toml"
    assert "8 of 8 cases" in run_turnwatch("policy", "check", DOCS / "example-policy.toml", *cases).stdout
    (other := tmp_path / "other.toml").write_text("thresholds.warn = 0.41")
    said = run_turnwatch("policy", "check", other, *cases, expect=1).stdout
    assert "Case 1 (thresholds are inclusive): expected warn; got continue." in said


def test_a_case_must_hold_in_both_arms_unless_it_names_one(check):
    case = 'score = 0.85; expect = "human_review"'
    report = check(VARIED, case, f'{case}; arm = "control"', expect=1)
    assert (report["cases"], report["missed"], len(report["variants"])) == (2, 1, 4)
    assert [(m["case"], m["arm"], m["got"]) for m in report["misses"]] == [
        (1, "treatment", ["restrict_tools"])
    ]


def test_a_case_goes_by_its_tenant_and_by_what_shadow_would_do(check):
    cases = 'tenant = "acme"; score = 0.2; expect = "WARN"', 'tenant = "b"; score = 0.2; expect = "continue"'
    assert check(VARIED, *cases)["cases"] == 2


def test_a_case_can_give_the_actor_strikes(check):
    assert check("", 'score = 0.7; strikes = 2; expect = "human_review"')["cases"] == 1


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ('score = 0.5; expect = "proceed"', "expect: must be one of continue"),
        ('score = [0.1, 0.2, 0.3]; expect = ["warn", "warn"]', "each of the 3 steps"),
        ('expect = "continue"', "give score, tool or answer_confidence"),
        ('scor = 0.5; expect = "warn"', "scor: unknown key"),
        ('score = 50; expect = "warn"', "score"),
        ('score = 0.5; category = "selfharm"; expect = "warn"', "the policy has no selfharm"),
        ('score = 0.5; arm = "treatment"; expect = "warn"', "no experiment"),
        ('score = 0.5; factors = [1, 1, 1, 1, 1]; expect = "warn"', "factors: needs tool"),
    ],
)
def test_a_case_that_cannot_mean_what_it_says_is_refused(check, case, message):
    said = check("", 'score = 0; expect = "continue"', case, expect=2)
    assert "case 2: " in said and message in said


@pytest.mark.parametrize("text", ["", "case = []", '[case]\nscore = 0\nexpect = "warn"', "[[cases]]"])
def test_a_file_with_no_cases_does_not_pass(check, text):
    assert "Start each case with [[case]]" in check("", text=text, expect=2)
