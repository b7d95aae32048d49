"""How long the console's pages take in Chromium, with a long queue, a long session and a long audit."""

import random
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import orjson
from playwright.sync_api import sync_playwright

from benchmarks.bench import Bench
from benchmarks.scripted_judge import JudgeProcess
from benchmarks.traffic import conversations
from tests.support.commands import turnwatch
from tests.support.deployment import wait_until
from tests.support.server import Client, Server

_REVIEWS, _TURNS, _REPEATS = 50_000, 2000, 10
_SET_UP_S = 900
# From the change of address to the frame after the one that shows the page.
_TIME_PAGE = """async ([address, selector]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const [began, before] = [performance.now(), document.querySelector(".page")];
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
  while (before.isConnected || !document.querySelector(selector)) {
    if (performance.now() - began > 30000) throw new Error(`${address} never showed ${selector}`);
    await frame();
  }
  await frame();
  return performance.now() - began;
}"""


def pages(bench: Bench, scale: float) -> list[str]:
    reviews, turns = int(_REVIEWS * scale), int(_TURNS * scale)
    lines = [
        f"{reviews:,} open reviews in 20 tenants, and a session of {turns:,} turns. Median and most of "
        f"{_REPEATS}, from the click to the painted page:",
        "",
        "| Engine | Page | Median | Most |",
        "|---|---|--:|--:|",
    ]
    for engine in ("Kafka and Redis", "Embedded"):
        with JudgeProcess(0) as judge, bench.deployment(judge.env) as deployment:
            server = Server(deployment.folder, judge.env, None if engine == "Embedded" else deployment)
            traffic = _write_traffic(deployment.folder / "traffic.jsonl", reviews, turns)
            if not server.deployment:
                turnwatch("score", traffic, "--out", server.source, "--show", 0, env=server.env)
            with server:
                if server.deployment:
                    deployment.run("send", traffic)
                for name, times_ms in _measure(server.client("admin"), reviews):
                    figures = f"{statistics.median(times_ms):,.0f} ms | {max(times_ms):,.0f} ms"
                    lines.append(f"| {engine} | {name} | {figures} |")
    return lines


def _write_traffic(path: Path, reviews: int, turns: int) -> Path:
    """Outside scores hold the sessions, since they need no judge. One held answer is what a filter finds."""
    chance = random.Random(1)
    events: list[object] = [event | {"session_id": "long"} for event in conversations(1, turns)]
    events.append({"session_id": "long", "type": "score", "risk_score": 0.85})
    events.append({"session_id": "rare", "tenant": "rare", "type": "answer", "query": "?", "answer": "!"})
    for number in range(reviews - 2):
        score = chance.choice((0.82, 0.9, 0.97))
        held = {"type": "score", "risk_score": score, "confidence": 0.9}
        events.append({"session_id": f"s{number}", "tenant": f"t{number % 20}"} | held)
    path.write_bytes(b"\n".join(map(orjson.dumps, events)))
    return path


def _measure(admin: Client, reviews: int) -> Iterator[tuple[str, list[float]]]:
    give_up_s = time.monotonic() + _SET_UP_S
    while admin.get("/v1/lag").json().get("inputs") != 0:
        assert time.monotonic() < give_up_s, "the traffic was not decided in time"
        time.sleep(1)
    assert (total := admin.ask("GET", "/v1/reviews")["total"]) == reviews, total
    began_s = time.perf_counter()
    wait_until(lambda: (admin.ask("GET", "/v1/overview")["figures"] or {}).get("is_complete"), "the audit")
    yield "Reading the audit, once, in the background", [1000 * (time.perf_counter() - began_s)]

    (long,) = admin.ask("GET", "/v1/sessions/long")["reviews"]
    addresses = {
        "Queue": ("queue", "tbody tr"),
        "Queue, a kind with one review": ("queue?kind=answer", "tbody tr"),
        "Queue, a tenant with one review": ("queue?tenant=rare", "tbody tr"),
        "Queue, a filter with none": ("queue?queue=approvals", ".queue .empty"),
        "Queue, page 20": (f"queue?offset={min(950, reviews - 50)}", "tbody tr"),
        "Queue, the last page": (f"queue?offset={reviews - 50}", "tbody tr"),
        "Review of the long session": (f"review?id={long['id']}", ".turn"),
        "The long session": ("session?session_id=long", ".turn"),
        "Search with one match": ("sessions?q=rar", "tbody tr"),
        "Overview": ("overview", ".chart"),
        "Tuning": ("tuning", ".slider"),
        "Tuning, with its replay": ("tuning", ".outcome .tile"),
    }
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{admin.base_url}#token={admin.headers['Authorization'].split()[1]}")
        page.wait_for_selector("tbody tr")
        for name, (address, selector) in addresses.items():
            times_ms = []
            for _ in range(_REPEATS):
                times_ms.append(page.evaluate(_TIME_PAGE, [f"#/{address}", selector]))
                if address == "tuning":  # or the replays would queue up
                    page.wait_for_selector(".outcome .tile")
            yield name, times_ms
