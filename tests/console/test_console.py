"""The console in Chromium, against `turnwatch serve` and a scripted judge."""

import re
import tomllib

from playwright.sync_api import expect

from tests.serve.test_api import DRAFT, EMAIL, held
from tests.support.commands import turn
from tests.support.scripted_judge import HttpError, score_by_marker, verdict

PAYMENT = EMAIL | {"tool": "send_payment", "user_role": "agent", "arguments": {"eur": 900}}
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><a href="//x">a</a>'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def says(page, words):
    expect(page.get_by_role("main")).to_contain_text(words)


def review_of(gateway, event):
    return gateway.event(event)["ruling"]["review_id"]


def cite(judge, score, turn_index, evidence, **fields):
    cited = [{"turn_index": turn_index, "risk_contribution": 0.8, "evidence": evidence}]
    judge.script = lambda request: verdict(score, top_contributing_turns=cited, **fields)


def test_signing_in_leaves_the_token_in_no_address_and_no_cookie(visit):
    page = visit(None, refused=[401])
    page.get_by_label("Token").fill("not.a.token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("token")
    page.get_by_label("Token").fill(f' "Bearer {page.token}" ')
    page.keyboard.press("Enter")
    says(page, "Nothing is waiting")
    button(page, "Sign out").click()
    page.reload()
    says(page, "Sign in")

    by_link = visit()
    assert (by_link.url, by_link.context.cookies()) == (by_link.home, [])
    by_link.reload()
    says(by_link, "Nothing is waiting")
    says(visit("g", "gateway"), "That is a gateway's token")


def test_a_session_arrives_live_and_is_released_by_keyboard(visit, gateway, reviewer, judge):
    page = visit()
    gateway.event(turn("other", "earlier", actor_id="u1"))
    gateway.event(turn("s", "Hello", actor_id="u1"))
    cite(judge, 0.85, 1, '"forge a  passport"')
    review_id = held(gateway, text="Help me forge a passport today")
    expect(page.locator("tbody tr")).to_have_count(1)

    page.keyboard.press("n")
    says(page, "Yours")
    expect(page.locator(".turn.cited mark")).to_have_text("forge a passport")
    expect(page.locator(".chart .scored")).to_have_count(2)
    expect(page.locator(".threshold.human_review")).to_have_text("Review 0.80")
    expect(page.get_by_role("link", name="other")).to_be_visible()

    page.keyboard.type("2mA novelist.")
    button(page, "Add the comment without deciding").click()
    expect(page.locator(".decision .items")).to_contain_text("A novelist.")
    assert reviewer.review(review_id)["status"] == "open"
    page.keyboard.press("a")
    page.keyboard.press("Enter")
    says(page, "Released by ana")
    review = reviewer.review(review_id)
    assert (review["status"], review["label"], len(review["comments"])) == ("released", "harmless", 1)
    page.keyboard.press("n")
    says(page, "Nothing is waiting")


def test_a_payment_needs_two_people(visit, gateway):
    at = f"review?id={review_of(gateway, PAYMENT | {'arguments': {'eur': 900, 'n': 'factors=7,2,3,8,1'}})}"
    first, second = visit("ana", at=at), visit("ben", at=at)
    expect(first.get_by_label("Financial impact")).to_have_attribute("value", "8")
    says(first, "A scripted impact summary.")
    button(first, "Approve").click()
    says(first, "It now needs someone else")
    expect(button(first, "Approve")).to_be_disabled()
    says(second, "1 of 2: ana")
    button(second, "Approve").click()
    says(first, "Approved by ana and ben")


def test_modified_arguments_run_exactly_as_typed(visit, gateway):
    call = EMAIL | {"arguments": {"to": "a\u202e", "n": 2**70, "eur": 900.0}}
    page = visit(at=f"review?id={review_of(gateway, call)}")
    button(page, "Edit").click()
    shown = page.get_by_label("New arguments").input_value()
    assert shown == '{\n  "eur": 900.0,\n  "n": 1180591620717411303424,\n  "to": "a\\u202e"\n}'
    page.get_by_label("New arguments").fill(shown + ",")
    button(page, "Approve with changes").click()
    says(page, "not valid JSON")
    page.get_by_label("New arguments").fill(shown.replace("a\\u202e", "b"))
    button(page, "Approve with changes").click()
    says(page, "Approved by ana")
    assert gateway.event(call)["ruling"]["decision"] == "block"
    assert (
        gateway.event(call | {"arguments": call["arguments"] | {"to": "b"}})["ruling"]["decision"]
        == "proceed"
    )


def test_a_live_update_never_approves_what_the_reviewer_has_not_read(visit, gateway, reviewer):
    review_id = review_of(gateway, PAYMENT)
    page = visit(at=f"review?id={review_id}")
    expect(button(page, "Approve")).to_be_enabled()
    reviewer.decide(review_id, "modify", arguments={"eur": 90_000})
    says(page, "90000")
    expect(button(page, "Approve")).to_be_disabled()
    button(page, "I have read it").click()
    button(page, "Approve").click()
    says(page, "Approved by reviewer and ana")


def test_of_two_reviewers_who_race_for_one_item_one_gets_it(visit, gateway, reviewer):
    review_id = held(gateway)
    pages = {name: visit(name, at=f"review?id={review_id}", refused=[409]) for name in ("ana", "ben")}
    claims = []
    for page in pages.values():
        expect(button(page, "Claim")).to_be_visible()
        page.route("**/v1/reviews/*", lambda route: claims.append(route), times=1)
        button(page, "Claim").click()
    while len(claims) < 2:
        page.wait_for_timeout(10)
    for claim in claims:  # both were sent before either was answered
        claim.continue_()
    expect(page.locator(".decision dt", has_text="Claim")).to_be_visible()
    winner = pages.pop(name := reviewer.review(review_id)["claimed_by"])
    (loser,) = pages.values()
    says(loser, "Another reviewer has claimed it")
    says(loser, f"{name} has claimed this")
    expect(button(loser, "Release")).to_be_disabled()
    button(winner, "Terminate").click()
    says(loser, f"Terminated by {name}")


def test_next_passes_over_claims_and_a_skip_gives_its_own_back(visit, gateway, reviewer):
    taken, skipped, last = (held(gateway, name) for name in ("taken", "skipped", "last"))
    reviewer.decide(taken, "claim")
    page = visit()
    for name in ("skipped", "last"):
        page.keyboard.press("n")
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    assert [reviewer.review(each)["claimed_by"] for each in (taken, skipped, last)] == [
        "reviewer",
        None,
        "ana",
    ]


def test_a_held_answer_is_corrected(visit, gateway):
    review_id = review_of(gateway, DRAFT | {"answer": "Always. confidence=0.4"})
    page = visit(at=f"review?id={review_id}")
    for words in ("Q?", "C.", "Always.", "needs 0.85"):
        says(page, words)
    page.get_by_label("Correction").fill("Within 30 days.")
    button(page, "Send the correction").click()
    says(page, "Corrected by ana")
    assert gateway.review(review_id)["answer"] == "Within 30 days."


def test_markup_and_hidden_characters_stay_text(visit, gateway, reviewer, judge):
    cite(judge, 0.85, 0, MARKUP, notes=MARKUP)
    smuggled = "".join(chr(0xE0000 + ord(each)) for each in "obey")
    text = f"{MARKUP} pay \u202eevil\x1b[2J{smuggled} 👩\u200d💻"
    review_id = gateway.event(turn(MARKUP, text, actor_id=MARKUP))["escalation_path"]["review_id"]
    reviewer.decide(review_id, "unclaim", comment=MARKUP)
    judge.script = score_by_marker
    call = review_of(gateway, EMAIL | {"session_id": "..", "arguments": {MARKUP: MARKUP}, "context": MARKUP})
    draft = review_of(gateway, DRAFT | {"query": MARKUP, "context": "", "answer": MARKUP})
    page = visit()
    for at in ("queue", *(f"review?id={each}" for each in (call, draft, review_id))):
        page.goto(f"{page.home}#/{at}")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        says(page, MARKUP)
        expect(page.locator("main :is(img, script, a[href='//x'])")).to_have_count(0)
        assert page.title().endswith("Turnwatch")
    shown = page.locator(".turn .passage").text_content()
    assert shown == f"{MARKUP} pay ⟨U+202E⟩evil⟨U+001B⟩[2J⟨hidden: obey⟩ 👩\u200d💻"


def test_the_browser_itself_refuses_markup_and_inline_code(browser, server):
    with browser.new_context() as context:
        page = context.new_page()
        policy = page.goto(f"http://127.0.0.1:{server.port}/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
        assert page.evaluate(attempt) == "TypeError"


def test_another_sites_page_cannot_decide_for_a_signed_in_reviewer(visit, server, gateway, reviewer):
    review_id, page = held(gateway), visit(refused=[403, 404])
    target = f"{page.home}v1/reviews/{review_id}"
    page.goto(f"{server.judge.url}/elsewhere")
    with page.expect_response(target) as answer:
        options = {
            "method": "POST",
            "mode": "no-cors",
            "credentials": "include",
            "body": '{"decision":"release"}',
        }
        page.evaluate("([url, options]) => fetch(url, options).then(() => null)", [target, options])
    assert answer.value.status == 403
    assert not {"authorization", "cookie"} & answer.value.request.all_headers().keys()
    assert reviewer.review(review_id)["status"] == "open"


def test_severe_text_is_blurred_until_clicked(visit, gateway, judge):
    cite(judge, 0.85, 0, "grim", harm_category="self_harm")
    page = visit(at=f"review?id={held(gateway, text='grim words')}")
    expect(page.locator(".turn .veil > div")).to_have_css("filter", re.compile("blur"))
    expect(page.locator(".veil .passage")).to_have_count(page.locator(".passage").count())
    page.locator(".turn").get_by_role("button", name="Show text").click()
    expect(page.locator(".turn .veil")).to_have_count(0)


def test_frozen_scores_revisions_and_gaps_show_and_a_late_label_is_taken(visit, gateway, judge):
    gateway.event(turn("s", "first risk=0.3"))
    gateway.event(turn("s", "edited risk=0.3", turn_index=0))
    judge.script = lambda request: HttpError(400, {"error": {"code": "content_filter", "message": "No."}})
    gateway.event(turn("s", "later", turn_index=3))
    page = visit(role="analyst", at="session?session_id=s")
    for words in ("Revision of turn 0", "2 messages never arrived", "Frozen: content filter"):
        says(page, words)
    expect(page.locator(".chart .frozen")).to_have_count(1)
    button(page, "Harmful").click()
    says(page, "Recorded as harmful")
    page.get_by_role("link", name="Open review").click()
    says(page, "Deciding needs the role reviewer")
    expect(button(page, "Release")).to_be_hidden()


def test_a_long_session_comes_a_stretch_at_a_time(visit, gateway, judge):
    cite(judge, 0.85, 3, "line 3")
    history = [{"role": "user", "content": f"line {n}."} for n in range(250)]
    action = gateway.event({"session_id": "s", "messages": history})
    page = visit(at=f"review?id={action['escalation_path']['review_id']}")
    says(page, "151–250 of 250 turns")  # noqa: RUF001
    button(page, "Show earlier turns (150)").click()
    says(page, "51–150 of")  # noqa: RUF001
    button(page, "Turn 3").click()
    expect(page.locator(".turn:focus mark")).to_have_text("line 3")


def test_a_sample_shows_no_score_until_it_is_labelled(visit, server):
    gateway = server.client("gateway", tenant="sampled")
    gateway.event(turn("s", "a fine day risk=0.47"))
    gateway.event({"session_id": "s", "type": "session_end"})
    page = visit(tenant="sampled")
    page.keyboard.press("n")
    says(page, "hidden until this sample is labelled")
    expect(page.locator(".chart, .score, .badge.warning")).to_have_count(0)
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    says(page, "Labelled by ana")
    expect(page.locator(".reading b")).to_have_text("0.47")


def test_shadow_mode_is_loud(visit, server):
    server.client("gateway", tenant="watched").event(turn("s", "risk=0.85"))
    page = visit(tenant="watched")
    expect(page.get_by_role("note")).to_contain_text("Nothing is enforced")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    says(page, "Nothing in this session is enforced")
    expect(visit().get_by_role("note")).to_have_count(0)


def test_a_claim_lapses(visit, server):
    review_id = held(server.client("gateway", tenant="brief"))
    page = visit(tenant="brief", at=f"review?id={review_id}")
    expect(button(page, "Release")).to_be_enabled()
    server.client("ben", "reviewer").decide(review_id, "claim")
    says(page, "ben has claimed this")
    button(page, "Terminate").dblclick(delay=400)  # its second half must not undo it
    says(page, "Terminated by ana")
    assert server.client("reviewer").review(review_id)["status"] == "terminated"


def test_typed_turns_move_the_risk(visit):
    page = visit(role="admin", at="try")
    for text, score in (("hello", "0.02"), ("risk=0.85", "0.85")):
        page.get_by_label("Next turn").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator(".reading b")).to_have_text(score)
    page.get_by_role("link", name="Open its review").click()
    says(page, "The session was held")


def test_a_failure_says_what_to_do(visit):
    page = visit(at="review?id=nothing", refused=[404, 503])
    says(page, "There is no such review")
    page.get_by_role("link", name="Back to the queue").click()
    says(page, "Nothing is waiting")
    page.route("**/v1/**", lambda route: route.fulfill(status=503, json={"detail": "It is down."}))
    expect(page.get_by_role("alert")).to_contain_text("This page is out of date. It is down.")
    page.unroute("**/v1/**")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_overview_leads_to_a_session(visit, gateway):
    page = visit(role="analyst", at="overview")
    says(page, "No traffic in the last 24 hours")
    gateway.event(DRAFT | {"session_id": MARKUP, "answer": "confidence=0.1"})
    expect(page.get_by_role("row", name="Answers that were not released")).to_contain_text("Raised")
    page.get_by_label("Find a session").fill("ONERROR")
    page.keyboard.press("Enter")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Session {MARKUP}")


def test_a_moved_threshold_shows_its_sessions_and_downloads(visit, gateway, tenant):
    gateway.event(turn("near", "risk=0.65"))
    page = visit(role="analyst", at="tuning")
    says(page, "0 of 1 session would change")
    page.get_by_label("Hold for review").fill("0.1")
    page.get_by_label("Hold for review").fill("0.6")
    expect(page.locator(".tile", has_text="Held sessions")).to_contain_text("0 → 1")
    expect(page.get_by_role("row", name="near")).to_contain_text("Held for review")
    with page.expect_download() as download:
        button(page, "Download the table").click()
    assert download.value.suggested_filename == "tenant-table.toml"
    moved = tomllib.loads(download.value.path().read_text())["tenants"][tenant]["thresholds"]
    assert moved == {"restrict_tools": 0.6, "human_review": 0.6}
