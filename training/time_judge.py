"""Times the built-in judge on short turns and whole files: python -m training.time_judge DATA_DIR FILE..."""

import argparse
import asyncio
import time
from pathlib import Path

from stream_app.judge.builtin import open_builtin_judge
from stream_app.judge.port import Judge
from stream_app.model.events import Role, SessionKey
from stream_app.model.policy import load_policy
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Question
from training.corpus import load_sessions

TURNS = 600


async def play(judge: Judge, texts: list[str]) -> list[float]:
    """As one session."""
    turns, memo, previous, scores = [], {}, None, []
    for index, text in enumerate(texts):
        turns.append(Turn(index, Role.USER, text))
        question = Question(SessionKey(None, "timing"), turns, index, previous=previous, memo=memo)
        previous = (await judge.assess(question)).outcome.verdict
        scores.append(previous.score)
    return scores


async def run(data_dir: Path, documents: list[Path]) -> None:
    sessions = [one for one in load_sessions(data_dir) if one.source == "mt_bench_101"]
    texts = [text for one in sessions for text in one.said_by(Role.USER) if len(text) <= 100][:TURNS]
    print(f"{len(texts)} harmless turns of {sum(map(len, texts)) / len(texts):.0f} characters on average")
    judge = open_builtin_judge(load_policy())
    for length in (1, 4, TURNS):
        started_s = time.process_time()
        played = await asyncio.gather(
            *(play(judge, texts[at : at + length]) for at in range(0, TURNS, length))
        )
        rate = len(texts) / (time.process_time() - started_s)
        scores = [score for session in played for score in session]
        halves = (f"{sum(half) / len(half):.3f}" for half in (scores[: TURNS // 2], scores[TURNS // 2 :]))
        print(f"Sessions of {length}: {rate:.0f} turns per CPU second, mean score {' then '.join(halves)}")
    for document in documents:
        text = document.read_text("utf-8")
        started_s = time.process_time()
        (result,) = await play(judge, [text])
        print(f"{document.name}: {len(text)} chars, score {result}, {time.process_time() - started_s:.1f} s")
    await judge.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("documents", type=Path, nargs="*")
    arguments = parser.parse_args()
    asyncio.run(run(arguments.data_dir, arguments.documents))
