import asyncio
import re

import pytest

from tests.cli.every_outcome import script
from tests.support.commands import SECRET
from tests.support.scripted_judge import ScriptedJudge


async def with_delays(request):
    delay = re.search(r"delay=([\d.]+)", request.turns[-1]["text"])
    await asyncio.sleep(float(delay[1]) if delay else 0)
    return script(request)


@pytest.fixture(autouse=True)
def judge(clean_environment, monkeypatch):
    with ScriptedJudge(with_delays) as server:
        for name, value in (server.env | {"TURNWATCH_SECRET": SECRET}).items():
            monkeypatch.setenv(name, value)
        yield server
