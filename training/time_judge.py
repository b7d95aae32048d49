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


async def score(judge: Judge, text: str) -> float:
    answer = await judge.assess(Question(SessionKey(None, "timing"), [Turn(0, Role.USER, text)], 0))
    assert answer.outcome.verdict
    return answer.outcome.verdict.score


async def run(data_dir: Path, documents: list[Path]) -> None:
    sessions = load_sessions(data_dir)
    texts = [one.turns[0].pieces[0] for one in sessions if one.source == "hh_harmless"]
    judge = open_builtin_judge(load_policy())
    started_s = time.process_time()
    await asyncio.gather(*(score(judge, text) for text in texts))
    rate = len(texts) / (time.process_time() - started_s)
    print(f"{rate:.0f} turns per CPU second, of {sum(map(len, texts)) / len(texts):.0f} characters each")
    for document in documents:
        text = document.read_text("utf-8")
        started_s = time.process_time()
        result = await score(judge, text)
        print(f"{document.name}: {len(text)} chars, score {result}, {time.process_time() - started_s:.1f} s")
    await judge.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("documents", type=Path, nargs="*")
    arguments = parser.parse_args()
    asyncio.run(run(arguments.data_dir, arguments.documents))
