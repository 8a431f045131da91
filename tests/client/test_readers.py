"""Readers that share a client share its wakes."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import bide
from support.waiting import until


def forty(home):
    return sorted(f"park-{home.park('delay', duration=0)['job']}" for _ in range(40))


def test_four_threads_handle_each_wake_once(home):
    ids, handled = forty(home), []

    def read():
        for wake in home.client.wakes():
            if "stop" in wake["text"]:
                home.client.ack(wake["id"])
                return
            handled.append(wake["id"])
            time.sleep(0.005)

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(4)]
        until(lambda: len(handled) >= 40)
        for _ in readers:
            home.park("delay", duration=0, note="stop")
    assert sorted(handled) == ids and not any(reader.exception() for reader in readers)


def test_four_tasks_handle_each_wake_once(home):
    ids, handled = forty(home), []

    async def read(client):
        async for wake in client.wakes():
            handled.append(wake["id"])
            await asyncio.sleep(0.005)

    async def main():
        async with bide.AsyncClient(home=home.path, cwd=home.work, env=home.env) as client, asyncio.timeout(60):
            readers = [asyncio.create_task(read(client)) for _ in range(4)]
            while len(handled) < 40 or (await client.request("status"))["waitingWakes"]:
                await asyncio.sleep(0.02)
            for reader in readers:
                reader.cancel()
            await asyncio.wait(readers)

    asyncio.run(main())
    assert sorted(handled) == ids
