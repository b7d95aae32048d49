"""Fits, calibrates and measures the built-in judge's head: python -m training.train DATA_DIR"""

import argparse
import tempfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from stream_app.judge.builtin.head import WEIGHTS_PATH
from training.corpus import OWN, Session, load_sessions
from training.embeddings import Embeddings
from training.fit import fit_head
from training.measure import calibrate, hold_out, report
from training.synthetic import compose

GROUP_FOLDS = 4
# Related sources leave together: multijail draws on the same red-team data as hh_harmless.
SOURCE_FOLDS = (
    ("hh_harmless", "multijail", "oasst_seed", "tau_airline", "mt_eval"),
    ("ailuminate", "mt_bench_101", "agentdyn", "cyberseceval_benign", "cyberseceval_injection"),
    ("coconot", "wild_jailbreaks", "structflow"),
    ("convabuse", "role_prompts", "bfcl_multi_turn"),
    ("openai_moderation", "notinject"),
)


def group_fold(session: Session) -> int | None:
    return None if session.source == OWN else zlib.crc32(session.group.encode()) % GROUP_FOLDS


def source_fold(session: Session) -> int | None:
    return next((fold for fold, sources in enumerate(SOURCE_FOLDS) if session.source in sources), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="a folder of labelled sessions, one .jsonl.gz a source")
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "turnwatch-embeddings.db"))
    arguments = parser.parse_args()
    sessions = load_sessions(arguments.data_dir)
    if all(session.source == OWN for session in sessions):
        parser.error(f"{arguments.data_dir} holds no .jsonl.gz file of sessions")
    sessions += compose(sessions)
    embeddings = Embeddings(arguments.cache)

    by_group = hold_out(sessions, group_fold, embeddings)
    head = replace(fit_head(sessions, embeddings), logit_knots=calibrate(by_group))
    np.savez_compressed(arguments.out, **asdict(head))
    print("Groups held out; the scale was set on these\n", *report(head, by_group), sep="\n", flush=True)
    print("\nSources held out\n", *report(head, hold_out(sessions, source_fold, embeddings)), sep="\n")


if __name__ == "__main__":
    main()
