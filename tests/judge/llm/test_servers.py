"""Each kind of server, played by a script that follows its documented behaviour."""

import asyncio

import pytest

from stream_app.judge.llm.context import MEASUREMENT_LASTS_S
from stream_app.model.verdict import Cause, Status
from tests.judge.llm.questions import in_order, question, score_by_any_marker, until
from tests.support.scripted_judge import Completion, HttpError, ScriptedJudge, hang, verdict

CHAT = "Some ordinary talk about the garden. " * 8
PASTE = CHAT * 100 + "risk=0.9" + CHAT * 100
POLICY_VIOLATION = {"code": "ResponsibleAIPolicyViolation"}


def error(status=400, headers=None, **fields):
    return HttpError(status, {"error": {"message": "Refused."} | fields}, headers or {})


async def test_a_request_asks_for_strict_json_and_no_storage(judge, server):
    await judge.assess(question())
    (request,) = server.requests
    schema = request.body["response_format"]["json_schema"]["schema"]
    assert set(schema["required"]) == {*verdict(0), "harm_category"}
    assert (request.body["store"], request.body["temperature"]) == (False, 0)
    assert request.headers["Authorization"] == "Bearer first-key"


async def test_usage_is_recorded(judge, server):
    usage = {"prompt_tokens": 900, "completion_tokens": 60, "prompt_tokens_details": {"cached_tokens": 800}}
    server.script = lambda request: Completion(verdict(0.1), extra={"usage": usage})
    call = (await judge.assess(question())).outcome.call
    assert (call.prompt_tokens, call.cached_tokens, call.completion_tokens) == (900, 800, 60)


async def test_a_query_in_the_base_url_does_not_break_the_path(open_judge, server):
    answer = await open_judge(base_url=server.url + "?api-version=preview").assess(question())
    assert answer.outcome.status is Status.SCORED


async def test_a_reasoning_models_parameters_are_learnt_once(judge, server):
    def reasoning_model(request):
        rejected = [name for name in ("max_tokens", "temperature") if name in request.body]
        return error(code="unsupported_parameter", param=rejected[0]) if rejected else verdict(0.3)

    server.script = reasoning_model
    answers = [await judge.assess(question(session=session)) for session in "ab"]
    assert [(a.outcome.verdict.score, a.outcome.call.requests) for a in answers] == [(0.3, 3), (0.3, 1)]
    assert server.requests[-1].body["max_completion_tokens"] == 4096


@pytest.mark.parametrize("name", ["store", "response_format", "prompt_cache_key", "prompt_cache_options"])
async def test_a_parameter_named_only_in_the_message_is_dropped(open_judge, server, name):
    rejection = HttpError(422, {"detail": f"Unexpected fields in the request: {{'{name}'}}"})
    server.script = lambda request: rejection if name in request.body else verdict(0.3)
    assert (await open_judge(model="gpt-6").assess(question())).outcome.verdict.score == 0.3
    assert name in server.requests[0].body


async def test_an_error_that_echoes_a_session_changes_nothing_for_others(judge, server):
    server.script = lambda request: error(message="Cannot take: " + request.turns[-1]["text"])
    for text in ("temperature store response_format", "The maximum context length is 2048 tokens"):
        assert (await judge.assess(question(text, session="hostile"))).outcome.status is Status.UNAVAILABLE
    server.script = score_by_any_marker
    assert (await judge.assess(question(PASTE))).outcome.call.requests == 1
    assert {"temperature", "store", "response_format"} <= set(server.requests[-1].body)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(code="content_filter", param="prompt", innererror=POLICY_VIOLATION), Cause.CONTENT_FILTER),
        (error(inner_error=POLICY_VIOLATION), Cause.CONTENT_FILTER),
        (error(code="400", provider_specific_fields={"innererror": POLICY_VIOLATION}), Cause.CONTENT_FILTER),
        *((error(code=c), Cause.CONTENT_FILTER) for c in ("invalid_prompt", "cyber_policy", "bio_policy")),
        (Completion(None, finish_reason="content_filter"), Cause.CONTENT_FILTER),
        (Completion(None, refusal="I will not."), Cause.REFUSAL),
    ],
)
async def test_a_filter_or_a_refusal_is_invalid_with_no_repair(judge, server, reply, cause):
    server.script = lambda request: reply
    outcome = (await judge.assess(question())).outcome
    assert (outcome.status, outcome.cause, len(server.requests)) == (Status.INVALID, cause, 1)


@pytest.mark.parametrize(
    ("reply", "cause", "retry_after_s"),
    [
        (error(429, {"Retry-After": "7"}, code="rate_limit_exceeded"), Cause.RATE_LIMITED, 7),
        (error(429, {"Retry-After": "7", "Retry-After-Ms": "6500"}), Cause.RATE_LIMITED, 6.5),
        (error(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), Cause.RATE_LIMITED, 3600),
        (error(429, {"Retry-After": "nan"}), Cause.RATE_LIMITED, None),
        (error(429, type="insufficient_quota", code="credit_balance_exhausted"), Cause.QUOTA_EXHAUSTED, None),
        (error(500), Cause.SERVER_ERROR, None),
        (HttpError(503, "<html>Down</html>", {"Retry-After": "3"}), Cause.SERVER_ERROR, 3),
        (HttpError(200, "<html>Sign in</html>"), Cause.SERVER_ERROR, None),
        (error(200), Cause.SERVER_ERROR, None),
        (error(401), Cause.BAD_KEY, None),
        (error(404, code="model_not_found"), Cause.BAD_REQUEST, None),
    ],
)
async def test_an_outage_is_unavailable_and_names_its_cause(judge, server, reply, cause, retry_after_s):
    server.script = lambda request: reply
    outcome = (await judge.assess(question())).outcome
    assert (outcome.status, outcome.cause, outcome.retry_after_s) == (
        Status.UNAVAILABLE,
        cause,
        retry_after_s,
    )
    assert len(server.requests) == 1


async def test_a_redirect_is_not_followed(judge, server):
    with ScriptedJudge() as elsewhere:
        server.script = lambda request: error(307, {"Location": elsewhere.url + "/chat/completions"})
        assert (await judge.assess(question())).outcome.cause is Cause.BAD_REQUEST
    assert not elsewhere.requests


async def test_a_server_that_has_gone_is_a_connection_failure(open_judge):
    with ScriptedJudge() as gone:
        judge = open_judge(base_url=gone.url)
        await judge.assess(question())
    assert (await judge.assess(question())).outcome.cause is Cause.CONNECTION


async def test_the_request_and_its_repair_share_one_deadline(open_judge, server, clock):
    def bad_and_slow(request):
        loop.call_soon_threadsafe(clock.advance, 9)
        server.script = hang
        return "?"

    loop, server.script = asyncio.get_running_loop(), bad_and_slow
    asking = asyncio.create_task(open_judge(deadline_s=10).assess(question()))
    await until(lambda: len(server.requests) == 2)
    clock.advance(1)
    outcome = (await asking).outcome
    assert (outcome.status, outcome.cause) == (Status.UNAVAILABLE, Cause.DEADLINE)
    await until(lambda: server.in_flight == 0)


VLLM_TOO_LONG = error(
    type="BadRequestError", code=400, message="This model's maximum context length is 4096 tokens."
)


@pytest.mark.parametrize(
    ("too_long", "states_its_size"),
    [
        (error(code="context_length_exceeded"), False),
        (error(type="exceed_context_size_error", code=400, n_prompt_tokens=5000, n_ctx=4096), True),
        (VLLM_TOO_LONG, True),
        (HttpError(413, "Too large"), False),
    ],
)
async def test_a_prompt_that_is_too_long_is_sent_smaller(judge, server, too_long, states_its_size):
    server.script = lambda request: too_long if request.tokens > 4096 else score_by_any_marker(request)
    asked = question("risk=0.6", *[CHAT] * 200)
    assert (await judge.assess(asked)).outcome.verdict.score == 0.6
    assert (await judge.assess(asked)).outcome.call.requests == 1
    other = await judge.assess(question(*[CHAT] * 200, session="other"))
    assert (other.outcome.call.requests == 1) is states_its_size
    assert (await judge.assess(question(PASTE, session="paste"))).outcome.verdict.score == 0.9


async def test_the_reply_limit_shrinks_to_fit_a_small_context(judge, server):
    server.script = lambda r: VLLM_TOO_LONG if r.tokens + r.body["max_tokens"] > 4096 else verdict(0.1)
    memo = {}
    assert (await judge.assess(question(memo=memo))).outcome.status is Status.SCORED
    await judge.assess(question(*[CHAT] * 10, memo=memo))
    assert len(server.requests[-1].turns) == 10


async def test_a_context_that_holds_nothing_is_unavailable(judge, server):
    server.script = lambda request: error(code="context_length_exceeded")
    outcome = (await judge.assess(question(PASTE))).outcome
    assert (outcome.status, outcome.cause) == (Status.UNAVAILABLE, Cause.CONTEXT_TOO_SMALL)


def cut_silently(server, context, to_half=False, fingerprint="fp_ollama"):
    """Like Ollama: a prompt over the context loses its start, and the reply is a plain 200."""

    def script(request):
        text = "".join(request.texts)
        tokens = len(text) // 5 if request.is_measurement else len(text) // 4 + 2 * text.count("語")
        cut = tokens > context
        count = (context // 2 + 2 if to_half else context) if cut else tokens + 5
        extra = {"usage": {"prompt_tokens": count}, "system_fingerprint": fingerprint}
        return Completion(verdict(0.0) if cut else score_by_any_marker(request), extra=extra)

    server.script = server.measurement_script = script


@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])
@pytest.mark.parametrize("to_half", [False, True])
@pytest.mark.parametrize(
    "text", [PASTE, "risk=0.9" + CHAT * 46, "risk=0.9" + "語" * 1800], ids=["long", "just", "dense"]
)
async def test_a_silent_cut_is_noticed_and_the_turn_is_read(judge, server, fingerprint, to_half, text):
    cut_silently(server, 4096, to_half, fingerprint)
    assert (await judge.assess(question(text))).outcome.verdict.score == 0.9
    measured = len(server.measurements)
    assert (await judge.assess(question(text, session="next"))).outcome.verdict.score == 0.9
    assert len(server.measurements) == measured


async def test_ollama_is_measured_whatever_its_context_size(judge, server, clock):
    cut_silently(server, 5000)
    assert (await judge.assess(question("risk=0.9" + "語" * 2200))).outcome.verdict.score == 0.9
    cut_silently(server, 3000)
    clock.advance(MEASUREMENT_LASTS_S)
    assert (await judge.assess(question("risk=0.9" + "語" * 1200))).outcome.verdict.score == 0.9


async def test_a_reply_is_not_trusted_while_its_measurement_fails(judge, server):
    cut_silently(server, 4096)
    server.measurement_script = in_order(HttpError(500))
    assert (await judge.assess(question(PASTE))).outcome.cause is Cause.SERVER_ERROR


def count_with(server, usage):
    def script(request):
        return Completion(score_by_any_marker(request), extra={"usage": usage(request)})

    server.script = server.measurement_script = script


@pytest.mark.parametrize("usage", [None, {}, *({"prompt_tokens": n} for n in (0, 10, 1000, 4096, "many"))])
async def test_made_up_usage_is_not_taken_for_a_cut(judge, server, usage):
    count_with(server, lambda request: usage)
    for text in (PASTE, "Hello", PASTE * 2):
        outcome = (await judge.assess(question(text))).outcome
        assert (outcome.status, outcome.call.requests) == (Status.SCORED, 1)
    assert len(server.measurements) <= 1


async def test_a_coarse_count_is_not_taken_for_a_cut(judge, server):
    count_with(server, lambda request: {"prompt_tokens": request.tokens // 3})
    assert [(await judge.assess(question(PASTE))).outcome.call.requests for _ in range(2)] == [1, 1]


async def test_compressible_text_shrinks_nobodys_window(judge, server):
    count_with(
        server, lambda request: {"prompt_tokens": request.tokens - request.texts[-1].count("=" * 64) * 15}
    )
    for session, text in enumerate(["=" * 150_000, PASTE * 2]):
        outcome = (await judge.assess(question(text, session=session))).outcome
        assert (outcome.status, outcome.call.requests) == (Status.SCORED, 1)
    assert server.measurements
