import asyncio
from contextlib import suppress

from stream_app.pipeline.tasks import end_tasks


async def test_a_task_that_swallows_a_cancel_is_still_ended():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await end_tasks([task])
    assert task.cancelled()
