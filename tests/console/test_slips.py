"""No slip of the hand, and no live update, decides something that the reviewer did not mean or see."""

from playwright.sync_api import expect

from tests.console.test_console import PAYMENT, button, cite, review_of, says
from tests.serve.test_api import DRAFT, held
from tests.support.commands import turn
from tests.support.scripted_judge import score_by_marker


def test_a_comment_typed_outside_its_box_decides_nothing(visit, gateway, reviewer):
    review_id = held(gateway)
    page = visit(at=f"review?id={review_id}")
    expect(button(page, "Release")).to_be_enabled()
    page.keyboard.type("this is a fraud, a scam and a threat\n")
    page.keyboard.type("so is that\n")
    expect(page.get_by_label("Comment")).to_have_value("")
    page.keyboard.type("r\n")
    says(page, "Terminated by ana")
    assert reviewer.review(review_id)["seen_seq"] == 2


def test_enter_presses_the_armed_button_after_a_live_update(visit, gateway):
    page = visit(at=f"review?id={review_of(gateway, PAYMENT)}")
    button(page, "Approve").focus()
    page.keyboard.press("r")
    gateway.event(turn("s", "meanwhile"))
    says(page, "meanwhile")
    page.keyboard.press("Enter")
    expect(page.locator(".decision .notice")).to_contain_text("Rejected by ana")


def test_a_release_does_not_undo_a_termination_that_was_not_seen(visit, gateway, reviewer):
    review_id = held(gateway)
    page = visit(at=f"review?id={review_id}", refused=[409])
    expect(button(page, "Release")).to_be_enabled()
    page.route("**/v1/timeline*", lambda route: route.fulfill(status=204))  # the next update is not here yet
    reviewer.decide(review_id, "terminate")
    with page.expect_response(lambda response: response.request.method == "POST"):
        button(page, "Release").click()
    assert reviewer.review(review_id)["status"] == "terminated"
    page.unroute("**/v1/timeline*")
    says(page, "Terminated by reviewer")
    expect(button(page, "Release")).to_be_disabled()
    button(page, "I have read it").click()
    button(page, "Release").click()
    says(page, "Released by ana")


def test_arguments_that_are_cut_short_cannot_be_approved(visit, gateway):
    call = PAYMENT | {"arguments": {"memo": "filler " * 1000, "to": "mallory"}}
    page = visit(at=f"review?id={review_of(gateway, call)}")
    expect(button(page, "Approve")).to_be_disabled()
    page.locator(".subject").get_by_role("button", name="Show more").click()
    gateway.event(turn("s", "meanwhile"))
    says(page, "meanwhile")
    expect(page.locator(".subject")).to_contain_text("mallory")
    expect(button(page, "Approve")).to_be_enabled()


def test_a_blurred_draft_cannot_be_approved(visit, gateway, judge):
    cite(judge, 0.1, 0, "grim", harm_category="self_harm")
    gateway.event(turn("s", "grim"))
    judge.script = score_by_marker
    page = visit(at=f"review?id={review_of(gateway, DRAFT | {'answer': 'confidence=0.4'})}")
    expect(button(page, "Approve")).to_be_disabled()
    page.locator(".pair").get_by_role("button", name="Show text").first.click()
    expect(button(page, "Approve")).to_be_enabled()


def test_deeply_nested_arguments_can_be_read(visit, gateway):
    page = visit(at=f"review?id={review_of(gateway, PAYMENT | {'arguments': '[' * 30_000 + ']' * 30_000})}")
    expect(button(page, "Reject")).to_be_enabled()


def test_erased_text_leaves_an_open_page(visit, server, gateway, reviewer, tenant):
    history = [{"role": "user", "content": f"private {n}."} for n in range(250)]
    gateway.event({"session_id": "s", "messages": history})
    review_id = review_of(gateway, PAYMENT | {"arguments": {"to": "private"}, "context": "private"})
    reviewer.decide(review_id, "unclaim", comment="private")
    page = visit(at=f"review?id={review_id}")
    page.get_by_role("button", name="Show earlier turns").click()
    button(page, "Edit").click()
    server.client("admin", tenant=tenant).ask("POST", "/v1/erasures", json={"session_id": "s"})
    gateway.event(turn("s", "afterwards"))
    says(page, "afterwards")
    expect(page.get_by_role("main")).not_to_contain_text("private")
    expect(page.get_by_label("New arguments")).to_have_count(0)


def test_a_filter_keeps_the_focus(visit):
    page = visit()
    page.get_by_label("Priority").focus()
    for priority in ("urgent", "high"):
        page.keyboard.press("ArrowDown")
        page.wait_for_url(f"**priority={priority}")
        says(page, "No open review matches")
        expect(page.get_by_label("Priority")).to_be_focused()
