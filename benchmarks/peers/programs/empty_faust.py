"""An empty agent on stock Faust: `BROKER TOPIC COUNT...`. At each count, prints the time and the bytes so far."""

import asyncio
import sys
import time

import faust


async def main(broker: str, topic: str, counts: set[int]) -> None:
    app = faust.App(
        f"{topic}-faust",
        broker=[f"kafka://{server}" for server in broker.split(",")],
        key_serializer="raw",
        value_serializer="raw",
        broker_max_poll_records=5_000,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )

    @app.agent(app.topic(topic))
    async def count(stream):
        seen = size = 0
        async for value in stream:
            seen += 1
            size += len(value)
            if seen in counts:
                print(f"reached {seen} {time.monotonic()} {size} end", flush=True)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], set(map(int, sys.argv[3:]))))
