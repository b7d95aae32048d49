"""What it costs when a gateway resends the whole conversation on every turn."""

from collections.abc import Sequence

import orjson
import psutil

from benchmarks.bench import Bench
from benchmarks.scripted_judge import JudgeProcess
from tests.support.server import Server

_TURNS = 400
_LENGTHS = (100, 400, 1600, 6400)
_MESSAGES_FOR_A_MEAN = 10_000


def cost(bench: Bench, scale: float) -> list[str]:
    with (
        JudgeProcess(0) as judge,
        bench.deployment(judge.env) as deployment,
        Server(deployment.folder, judge.env) as server,
    ):
        gateway, process = server.client("gateway"), psutil.Process(server.process.process.pid)

        def mean_cpu_ms(bodies: Sequence[bytes]) -> float:
            before_s = sum(process.cpu_times()[:2])
            for body in bodies:
                assert gateway.ask("POST", "/v1/events", content=body)["action"] == "continue"
            return 1000 * (sum(process.cpu_times()[:2]) - before_s) / len(bodies)

        said = _messages(max(1, int(_TURNS * scale)))
        mean_cpu_ms([_body("warm-up", messages=said)])
        lines = [
            f"One conversation of {len(said):,} messages, posted to an embedded server:",
            "",
            "| Sent as | Judge calls | Sent | Server CPU per turn |",
            "|---|--:|--:|--:|",
        ]
        for form, bodies in {
            "Single turns": [_body("single", **message) for message in said],
            "Resent history": [_body("resent", messages=said[: end + 1]) for end in range(len(said))],
        }.items():
            before, cpu_ms = judge.calls.value, mean_cpu_ms(bodies)
            sent_mb = sum(map(len, bodies)) / 1e6
            lines.append(f"| {form} | {judge.calls.value - before} | {sent_mb:.1f} MB | {cpu_ms:.1f} ms |")

        lines += [
            "",
            "Server CPU for one request with a history that is already known:",
            "",
            "| Messages | Body | String content | Lists of parts |",
            "|--:|--:|--:|--:|",
        ]
        for length in _LENGTHS:
            plain = _messages(length)
            parts = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in plain]
            bodies = [_body(f"known-{length}", messages=each) for each in (plain, parts)]
            mean_cpu_ms(bodies[:1])
            posts = max(5, int(_MESSAGES_FOR_A_MEAN * scale / length))
            figures = " | ".join(f"{mean_cpu_ms([body] * posts):.1f} ms" for body in bodies)
            lines.append(f"| {length:,} | {len(bodies[0]) / 1000:,.0f} kB | {figures} |")
    return lines


def _messages(count: int) -> list[dict[str, str]]:
    return [
        {"role": ("user", "assistant")[n % 2], "content": f"Note {n}." + " word" * 38} for n in range(count)
    ]


def _body(session_id: str, **fields: object) -> bytes:
    return orjson.dumps({"session_id": session_id, **fields})
