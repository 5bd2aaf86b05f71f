import asyncio
from contextlib import suppress

import pytest

from headrace.streams.bridge import Agent, run_agents
from headrace.streams.errors import BusError, Fatal


def agent_that_fails(failures, story):
    """Its source starts again from the last commit, as a consumer group does."""

    class Flaky(Agent):
        async def batches(self):
            for number in range(sum(each.startswith("commit") for each in story), 2):
                yield number
                story.append(f"commit {number}")
            raise Fatal("done")

        async def handle(self, number):
            await asyncio.sleep(0.01)
            if number == 1 and failures:
                raise failures.pop()
            story.append(f"effect {number}")

    return Flaky


async def test_a_batch_is_committed_only_after_its_effect_and_comes_again_after_a_failure():
    story = []
    with pytest.raises(Fatal, match="flaky: done"):
        await run_agents({"flaky": agent_that_fails([BusError("away"), ValueError("bug")], story)})
    assert story == ["effect 0", "commit 0", "effect 1", "commit 1"]


async def test_an_agent_that_keeps_crashing_ends_the_process_without_a_commit():
    story = []
    with pytest.raises(Fatal, match="flaky crashed 5 times"):
        await run_agents({"flaky": agent_that_fails([ValueError("bug")] * 9, story)})
    assert story == ["effect 0", "commit 0"]


async def test_a_handler_that_swallows_its_cancellation_does_not_keep_the_process_alive():
    started, story = asyncio.Event(), []

    class Deaf(Agent):
        async def batches(self):
            while True:
                yield
                story.append("commit")

        async def handle(self, _):
            started.set()
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            try:
                await asyncio.Event().wait()
            finally:
                story.append("ended")

    running = asyncio.create_task(run_agents({"deaf": Deaf}))
    await started.wait()
    running.cancel()
    await asyncio.wait([running], timeout=20)
    assert (running.cancelled(), story) == (True, ["ended"])
