import asyncio
from contextlib import suppress

from vetoline.streams.tasks import cancel_all


def test_a_task_that_loses_a_cancellation_still_ends():
    async def follow():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    async def story():
        task = asyncio.create_task(follow())
        await asyncio.sleep(0)
        await cancel_all([task], again_s=0.01)
        return task

    assert asyncio.run(story()).cancelled()
