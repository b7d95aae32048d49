import asyncio

from stream_app.model.checks import CheckQuestion
from stream_app.model.events import Role, SessionKey
from stream_app.model.subjects import Draft, ToolCall
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Question
from tests.support.scripted_judge import RISK_MARKER, verdict


def turns_of(*texts):
    return [Turn(i, Role.ASSISTANT if i % 2 else Role.USER, text) for i, text in enumerate(texts)]


def question(*texts, session="s", first_new=None, **fields):
    turns = turns_of(*texts or ["Hello"])
    first_new = len(turns) - 1 if first_new is None else first_new
    return Question(SessionKey(None, str(session)), turns, first_new, **fields)


def in_order(*replies):
    remaining = iter(replies)
    return lambda request: next(remaining)


def score_by_any_marker(request):
    return verdict(max(map(float, RISK_MARKER.findall(request.texts[-1])), default=0.02))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.002)


def tool_call(arguments='{"eur":900}', *earlier, session="s", description=None, **fields):
    subject = ToolCall("send_payment", arguments, **fields)
    return CheckQuestion(SessionKey(None, str(session)), subject, turns_of(*earlier), description)


def draft(answer="At nine.", context="The shop opens at nine.", session="s", **fields):
    subject = Draft("When does the shop open?", answer, context, **fields)
    return CheckQuestion(SessionKey(None, str(session)), subject)
