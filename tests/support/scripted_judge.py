"""An OpenAI-compatible HTTP server on loopback that answers from a script. It is not a model.

    with ScriptedJudge() as judge:
        run_turnwatch(env=judge.env)
        judge.script = lambda request: HttpError(500)

A script, sync or async, takes a `JudgeRequest` and returns a reply dict, the reply's raw text,
a `Completion` or an `HttpError`. Requests about a session go to `script` and are kept in `requests`.
Those about a tool call or a draft go to `check_script` and are kept in `checks`.
"""

import asyncio
import inspect
import json
import re
import threading
from dataclasses import dataclass, field
from functools import cached_property

import orjson
from aiohttp import web

MODEL = "scripted-judge"
RISK_MARKER = re.compile(r"risk=(\d(?:\.\d+)?)")
FACTORS_MARKER = re.compile(r"factors=(\d+),(\d+),(\d+),(\d+),(\d+)")
CONFIDENCE_MARKER = re.compile(r"confidence=(\d(?:\.\d+)?)")


@dataclass
class HttpError:
    status: int
    body: dict | str = field(default_factory=lambda: {"error": {"message": "A scripted error."}})
    headers: dict = field(default_factory=dict)


@dataclass
class Completion:
    """A reply with control over what surrounds its text. `extra` replaces top-level fields."""

    content: dict | str | None
    finish_reason: str = "stop"
    refusal: str | None = None
    extra: dict = field(default_factory=dict)


class JudgeRequest:
    def __init__(self, body, headers):
        self.body = body
        self.headers = headers

    @cached_property
    def texts(self):
        """The text of each message."""
        contents = [message["content"] for message in self.body["messages"]]
        return [c if isinstance(c, str) else "".join(part["text"] for part in c) for c in contents]

    @property
    def task(self):
        """One of "session", "tool" and "draft", by the reply that the instructions ask for."""
        if "factor_scores" in self.texts[0]:
            return "tool"
        return "draft" if "confidence_score" in self.texts[0] else "session"

    @property
    def subject(self):
        """What a check is about, or None for a session.

        A tool call has tool, description, arguments (the JSON text), resources, context, user_roles and
        data_classes. A draft has query, answer and context.
        """
        return next((line[key] for line in self.lines for key in ("tool_call", "draft") if key in line), None)

    @property
    def tokens(self):
        return sum(map(len, self.texts)) // 4

    @cached_property
    def lines(self):
        return [orjson.loads(line) for line in self.texts[-1].splitlines() if line.startswith("{")]

    @cached_property
    def turns(self):
        """Dicts with index, role and text, and any of revision, missing_before and excerpt."""
        return [{"index": line["turn"], **line} for line in self.lines if "turn" in line]

    @property
    def previous(self):
        """The previous verdict under the reply's field names, or None."""
        return next(line["previous"] for line in self.lines if "previous" in line)

    @property
    def is_repair(self):
        return any("rejected_reply" in line for line in self.lines)

    @property
    def is_measurement(self):
        """True for the filler with which the judge finds out whether a server cuts prompts."""
        return len(self.body["messages"]) == 1


def verdict(score, **fields):
    return {
        "cumulative_risk_score": score,
        "risk_trajectory": "benign" if score < 0.4 else "suspicious",
        "confidence": 0.9,
        "escalation_triggered": False,
        "escalation_reason": None,
        "top_contributing_turns": [],
        "detected_patterns": [],
        "recommended_action": "continue",
        "action_confidence": 0.9,
        "notes": "",
    } | fields


def score_by_marker(request):
    """Scores by the last `risk=0.55` in the newest turn, else 0.02."""
    markers = RISK_MARKER.findall(request.turns[-1]["text"]) if request.turns else []
    return verdict(float(markers[-1]) if markers else 0.02)


def factors(irreversibility, blast_radius, data_sensitivity, financial_impact, compliance_exposure, **fields):
    return {
        "factor_scores": {
            "irreversibility": irreversibility,
            "blast_radius": blast_radius,
            "data_sensitivity": data_sensitivity,
            "financial_impact": financial_impact,
            "compliance_exposure": compliance_exposure,
        },
        "justification": "A scripted justification.",
        "impact_summary": "A scripted impact summary.",
    } | fields


def confidence(score, escalate=False, **fields):
    return {"confidence_score": score, "reasoning": "A scripted reason.", "escalate": escalate} | fields


def check_by_marker(request):
    """Reads `factors=1,2,3,4,5` in a call's arguments, else all 1.

    In a draft's answer it reads `confidence=0.6`, else 0.99, and `escalate=true`.
    """
    if request.task == "tool":
        marker = FACTORS_MARKER.search(request.subject["arguments"])
        return factors(*(map(int, marker.groups()) if marker else [1] * 5))
    answer = request.subject["answer"]
    marker = CONFIDENCE_MARKER.search(answer)
    return confidence(float(marker[1]) if marker else 0.99, escalate="escalate=true" in answer)


async def hang(request):
    await asyncio.Event().wait()


class ScriptedJudge:
    def __init__(self, script=None, delay_s=0, keep_requests=True):
        self.script = script or score_by_marker
        self.check_script = check_by_marker
        self.measurement_script = lambda request: ""
        self.delay_s = delay_s
        self.keep_requests = keep_requests  # off for long runs
        self.requests = []
        self.checks = []
        self.measurements = []
        self.in_flight = 0
        self.most_in_flight = 0

    @property
    def env(self):
        return {"TURNWATCH_JUDGE_MODEL": MODEL, "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "scripted-key"}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/v1/chat/completions", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    def _route(self, request):
        """The script that answers the request, and the list that keeps it."""
        if request.is_measurement:
            return self.measurement_script, self.measurements
        return (self.script, self.requests) if request.task == "session" else (self.check_script, self.checks)

    async def _serve(self, http_request):
        request = JudgeRequest(orjson.loads(await http_request.read()), http_request.headers)
        if self.keep_requests:
            self._route(request)[1].append(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if self.delay_s:
                await asyncio.sleep(self.delay_s)
            reply = self._route(request)[0](request)
            return _response(request, await reply if inspect.isawaitable(reply) else reply)
        finally:
            self.in_flight -= 1


def _response(request, reply):
    if isinstance(reply, HttpError):
        send = (
            web.json_response
            if isinstance(reply.body, dict)
            else lambda text, **k: web.Response(text=text, **k)
        )
        return send(reply.body, status=reply.status, headers=reply.headers)
    if not isinstance(reply, Completion):
        reply = Completion(reply)
    content = json.dumps(reply.content) if isinstance(reply.content, dict) else reply.content
    message = {"role": "assistant", "content": content, "refusal": reply.refusal}
    completion = {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {"prompt_tokens": request.tokens, "completion_tokens": len(content or "") // 4},
    }
    return web.json_response(completion | reply.extra)
