import csv
import os
import re

import pytest
from pyarrow import parquet

from stream_app.analysis.report.plots import amount
from tests.analysis.audits import Audit
from tests.core.dialogue import OUTAGE, scored
from tests.core.gates import confident, policy_with, rated

MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD_IDS = ["=1+1", "@SUM(A1)", "-2", "007", "1E5", "2027-01-04", "'quoted", "plain-1", "3f2a"]


def report(audit, folder, *options, **more):
    figures = audit.json(folder, "report", "--out", folder / "r.html", *options, **more)
    return figures, (folder / "r.html").read_text()


def raised(audit, folder):
    return {alarm["name"] for alarm in report(audit, folder)[0]["alarms"] if alarm["raised"]}


@pytest.mark.parametrize("over", [0, 1])
def test_each_alarm_is_raised_only_over_its_limit(tmp_path, over):
    audit = Audit()
    for number in range(20):
        audit.scored(0.8 + number / 200, verb="release" if number < 1 + over else "terminate")
        chat = audit.session()
        chat.call("edit", rated(4 + number % 2), outcome=scored(number / 100))
        chat.decide("approve" if number < 4 + over else "reject")
        chat.draft(confident(0.2 if number < 3 + over else 0.95 + number / 500), outcome=scored(number / 100))
        chat.call("mail", rated(number % 3))
        chat.decide("approve")  # its tier asked for this, so nothing was dismissed
    expected = {"reviews_overturned", "tool_escalations_dismissed", "answers_escalated"}
    assert raised(audit, tmp_path) == (expected if over else set())


@pytest.mark.parametrize(("usual", "others", "collapsed"), [(0.5, 3, True), (0.0, 3, False), (0.0, 0, True)])
def test_scores_at_one_value_raise_an_alarm_unless_traffic_is_merely_calm(tmp_path, usual, others, collapsed):
    audit = Audit()
    audit.scored(*[usual] * 30, *[0.3] * others)
    assert raised(audit, tmp_path) == ({"risk_scores_collapsed"} if collapsed else set())


def test_the_figures_are_those_of_the_log_and_the_page_stands_alone(tmp_path):
    audit = Audit(policy_with(f'[tenants."{MARKUP}".thresholds]\nwarn = 0.3'))
    for day in (0, 7, 21):
        audit.scored(0.1, 0.9, verb="terminate", day=day)
        audit.scored(*[0.1] * 6, 0.85, verb="release", day=day)
        usage = {"prompt_tokens": 1000, "cached_tokens": 600, "completion_tokens": 100}
        audit.session(day=day).play(scored(0.1, **usage), OUTAGE)
    chat = audit.session(tenant=MARKUP)
    chat.policy = list(audit.policy.variants.values())[1].policy
    chat.say()
    prices = {
        f"TURNWATCH_JUDGE_PRICE_{name}": price for name, price in (("IN", 10), ("CACHED", 1), ("OUT", 40))
    }
    figures, page = report(audit, tmp_path, env=prices)

    assert figures["cost"] == pytest.approx(3 * (400 * 10 + 600 + 100 * 40) / 1e6)
    assert figures["judge_failures"] == {"server_error": 3}
    assert [week["monday"] for week in figures["weeks"]] == ["2027-01-11", "2027-01-18", "2027-02-01"]
    assert {turns: each["value"] for turns, each in figures["false_alarms_by_turns"].items()} == {
        "1-2": 0,
        "6-10": 1,
    }
    curve = {each["threshold"]: (each["recall"], each["false_alarms"]) for each in figures["trade_off"]}
    assert [curve[at] for at in (0.85, 0.86, 0.9, 0.91)] == [(1, round(3 / 7, 5)), (1, 0), (1, 0), (0, 0)]
    assert page.count("<svg") == 9
    assert "&lt;img" in page and not re.search(r"<img|<script|<link|url\(|https?:", page)


def test_with_no_labels_the_page_says_what_is_missing_and_claims_no_rate(tmp_path):
    audit = Audit()
    audit.scored(0.9)
    audit.scored(0.1)
    figures, page = report(audit, tmp_path)
    assert figures["quality"] == {"recall": None, "false_alarms": None, "turns_to_detection": None}
    assert "This needs labelled sessions" in page


def test_a_log_with_no_score_at_all_still_gets_a_page(tmp_path):
    audit = Audit()
    audit.session().signal("session_end")
    assert "No session has a score" in report(audit, tmp_path)[1]


def test_exported_cells_stay_text_and_come_back_as_labels(tmp_path):
    audit = Audit()
    for name in AWKWARD_IDS:
        audit.scored(0.9, name=name, verb="release")
    report(audit, tmp_path, "--csv", tmp_path, "--parquet", tmp_path)
    for table, rows_each in (("sessions", 1), ("decisions", 2)):
        with (tmp_path / f"{table}.csv").open(encoding="utf-8-sig") as file:
            cells = [row["session_id"] for row in csv.DictReader(file)][::rows_each]
        assert cells == [f"'{name}" for name in AWKWARD_IDS[:-2]] + AWKWARD_IDS[-2:]
        stored = parquet.read_table(tmp_path / f"{table}.parquet").to_pydict()
        assert stored["session_id"][::rows_each] == AWKWARD_IDS
    assert stored["score"][:2] == [0.9, None]

    edited = (sheet := tmp_path / "sessions.csv").read_text().replace("harmless", "harmful")
    sheet.write_text(edited)
    labels = report(audit, tmp_path, "--labels", sheet)[0]["labels"]
    assert (labels["harmful"], labels["unmatched"]) == (len(AWKWARD_IDS), 0)
    refused = audit.run(
        tmp_path, "report", "--labels", sheet, "--csv", tmp_path, "--out", tmp_path / "r.html", expect=2
    )
    assert ("could replace an input" in refused.stderr, sheet.read_text()) == (True, edited)


def test_the_summary_names_judge_failures_and_labels_that_match_nothing(tmp_path):
    audit = Audit()
    audit.scored(0.1).say(OUTAGE)
    (labels := tmp_path / "labels.csv").write_text("session_id,label\nnobody,harmful")
    said = audit.run(tmp_path, "report", "--out", tmp_path / "r.html", "--labels", labels).stdout
    assert "The judge failed on 1 of 2 questions" in said and "No single session matches 1 row" in said


def test_a_link_or_a_pipe_is_written_through_and_not_replaced(tmp_path):
    audit = Audit()
    audit.scored(0.1)
    (link := tmp_path / "link.html").symlink_to("page.html")
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (link, pipe):
            audit.run(tmp_path, "report", "--out", path)
        assert reader.read() == (tmp_path / "page.html").read_bytes()
    assert link.is_symlink() and pipe.is_fifo()


def test_an_amount_just_under_a_unit_has_no_exponent():
    assert [amount(value) for value in (0, 0.25, 999.7, 999_600)] == ["0", "0.25", "1k", "1M"]
