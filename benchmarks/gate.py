"""What the HTTP gate adds to the judge's own time, at a steady rate."""

import asyncio
import gc
import random
import statistics
import time

import orjson
import psutil
import uvloop

from benchmarks.bench import Bench
from benchmarks.scripted_judge import CONTENT_LENGTH, JudgeProcess
from benchmarks.traffic import conversations
from tests.support.server import Server, bearer

_JUDGE_DELAY_S = 0.2
_WARM_UP_S = 10
_RUNS = (("Kafka and Redis", 200), ("Kafka and Redis", 50), ("Embedded", 200), ("Embedded", 50))


def latency(bench: Bench, scale: float) -> list[str]:
    lines = [
        "Turns arrive at random. Time beyond the judge's 200 ms:",
        "",
        "| Engine | Turns/s | Median | p90 | p99 | Most | CPU per turn |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for engine, per_s in _RUNS:
        events = conversations(sessions=int((30 * scale + _WARM_UP_S) * per_s / 8), turns=8)
        with (
            JudgeProcess(_JUDGE_DELAY_S) as judge,
            bench.deployment(judge.env) as deployment,
            Server(deployment.folder, judge.env, None if engine == "Embedded" else deployment) as server,
        ):
            ours = [psutil.Process(each.process.pid) for each in (server.process, server.worker) if each]
            before_s = [sum(process.cpu_times()[:2]) for process in ours]
            added_ms = uvloop.run(_drive(server.port, events, per_s))[_WARM_UP_S * per_s :]
            used_s = [sum(each.cpu_times()[:2]) - was for each, was in zip(ours, before_s, strict=True)]
        cuts = statistics.quantiles(added_ms, n=100)
        figures = " | ".join(f"{ms:.1f} ms" for ms in (cuts[49], cuts[89], cuts[98], max(added_ms)))
        cpu = " + ".join(f"{1e6 * each / len(events):,.0f}" for each in used_s)
        lines.append(f"| {engine} | {per_s} | {figures} | {cpu} µs |")
    return lines


async def _drive(port: int, events: list[dict[str, str]], per_s: int) -> list[float]:
    """Arrivals do not wait for answers, except that a session's turn follows its last.

    It speaks HTTP by hand, since a client library would take a tenth of the cores that the gate is using.
    """
    chance, token = random.Random(1), bearer("bench", "gateway")["Authorization"]
    head = f"POST /v1/events HTTP/1.1\r\nHost: bench\r\nAuthorization: {token}\r\nContent-Length: ".encode()
    newest: dict[str, asyncio.Task[float]] = {}
    idle = [await asyncio.open_connection("127.0.0.1", port) for _ in range(per_s // 2)]

    async def post(body: bytes, earlier: asyncio.Task[float] | None) -> float:
        if earlier:
            await earlier
        began_s = time.perf_counter()
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"%b%d\r\n\r\n%b" % (head, len(body), body))
        reply = await reader.readexactly(int(CONTENT_LENGTH.search(await reader.readuntil(b"\r\n\r\n"))[1]))
        assert b'"action":"continue"' in reply, reply
        idle.append((reader, writer))
        return 1000 * (time.perf_counter() - began_s - _JUDGE_DELAY_S)

    gc.disable()  # its pauses would count against the gate
    tasks, due_s = [], time.perf_counter()
    for event in events:
        due_s += chance.expovariate(per_s)
        await asyncio.sleep(due_s - time.perf_counter())
        tasks.append(asyncio.create_task(post(orjson.dumps(event), newest.get(event["session_id"]))))
        newest[event["session_id"]] = tasks[-1]
    added_ms = await asyncio.gather(*tasks)
    gc.enable()
    for _, writer in idle:
        writer.close()
    return added_ms
