import asyncio
from contextlib import suppress

import pytest

from stream_app.pipeline.tasks import Crew


async def swallow_one_cancel(ended):
    try:
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()
    finally:
        ended.append(True)


async def test_a_cancel_during_a_failure_is_kept_and_a_stubborn_task_still_ends():
    ended, failed = [], asyncio.Event()

    async def fail():
        raise LookupError

    async def term():
        crew = Crew()
        crew.start(swallow_one_cancel(ended))
        crew.start(fail())
        with pytest.raises(LookupError):
            await crew.until_failure()
        failed.set()
        await crew.end()

    running = asyncio.create_task(term())
    await failed.wait()
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and ended == [True]
