"""What a poll waits on."""

import asyncio

import pytest

from agent_bridge.relay.polls import Wakeup


def test_a_wait_ends_when_it_is_set_before_or_meanwhile_and_otherwise_times_out():
    async def run():
        wakeup = Wakeup()
        asyncio.get_running_loop().call_soon(wakeup.set)
        await wakeup.wait(60)
        await wakeup.wait(0)
        wakeup.clear()
        with pytest.raises(TimeoutError):
            await wakeup.wait(0)

    asyncio.run(run())
