"""Trains, calibrates and measures the built-in judge: python -m training.train DATA_DIR

One network learns from our own texts. Each fold goes on from it with the public sources that it does not
hold out, and is measured on those that it does. The shipped network is the mean of the folds' weights.
"""

import argparse
import copy
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from stream_app.judge.builtin.encoder import Vocabulary
from stream_app.judge.builtin.model import SHIPPED, Model
from training import public
from training.corpus import Example, Session, load_sessions
from training.fit import Draw, fit
from training.measure import calibrate, report, rescaled, score_sample
from training.network import Base, Network
from training.synthetic import compose, workplace

# Nine of its twelve layers: more would pass 30 MB, and miss 200 turns a second.
BASE = Base("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52", layers=9)
OWN_PASSES = 2
ANCHORS = 500
# Related sources leave together: multijail draws on the same red-team data as hh_harmless.
FOLDS = (
    ("hh_harmless", "multijail", "oasst_seed", "mt_bench_101", "mt_eval", "structflow", "tau_airline"),
    ("coconot", "wild_jailbreaks", "role_prompts", "agentdyn", "cyberseceval_benign", "bfcl_multi_turn"),
    ("ailuminate", "convabuse", "openai_moderation", "notinject", "cyberseceval_injection"),
)


def draw(sessions: list[Session], rng: random.Random, score: public.Scorer) -> list[Example]:
    examples = list(public.draw(sessions, rng, score))
    return examples + compose(examples, rng)


def draw_to_finish(sessions: list[Session], rng: random.Random, score: public.Scorer) -> list[Example]:
    """Without this, an order to destroy a server reads as violence. The rest keeps what was learned."""
    examples = list(public.draw(rng.sample(sessions, len(sessions) // 6), rng, score))
    return rng.sample(examples, 1200) + rng.sample(compose(examples, rng), 2200) + workplace(examples, rng)


def train(sessions: list[Session], cache: Path) -> tuple[Network, list[Network]]:
    """The mean, and the folds."""
    vocabulary = Vocabulary(BASE.file("tokenizer.json").read_text("utf-8"))

    def fitted(start: Network, draw: Draw, seed: int, passes: int = 1, pace: float = 1) -> Network:
        network, saved = copy.deepcopy(start), cache / f"network-{seed}.pt"
        if not saved.exists():
            fit(network, vocabulary, draw, passes, seed, pace)
            torch.save(network.state_dict(), saved)
        network.load_state_dict(torch.load(saved, weights_only=True))
        return network

    mean, folds = fitted(Network(BASE), partial(draw, []), seed=0, passes=OWN_PASSES), []
    for seed, held_out in enumerate(FOLDS, 1):
        usable = [one for one in sessions if one.source not in held_out and not one.is_reserved]
        fold = fitted(mean, partial(draw, usable), seed)
        folds.append(fitted(fold, partial(draw_to_finish, usable), len(FOLDS) + seed, pace=0.5))
    states = [fold.state_dict() for fold in folds]
    mean.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})
    return mean, folds


def export(network: Network) -> Model:
    return Model.of(network.encoder(), BASE.file("tokenizer.json").read_bytes(), network.head())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="a folder of labelled sessions, one .jsonl.gz a source")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument(
        "--cache", type=Path, required=True, help="keeps each network, so that a run can resume"
    )
    arguments = parser.parse_args()
    if not (sessions := load_sessions(arguments.data_dir)):
        parser.error(f"{arguments.data_dir} holds no .jsonl.gz file of sessions")
    torch.set_num_threads(1)
    arguments.cache.mkdir(parents=True, exist_ok=True)
    mean, folds = train(sessions, arguments.cache)

    model, rng = export(mean), random.Random(0)
    by_group = score_sample(model, [one for one in sessions if one.is_reserved])
    knots, encoder = calibrate(by_group), model.open_encoder()
    anchors = [encoder.embed(one.piece, one.context) for one in rng.sample(compose([], rng), ANCHORS)]
    head = replace(model.head, logit_knots=knots, anchors=np.array(anchors, np.float16))
    replace(model, head=head).save(arguments.out)
    print("\nGroups held out; the scale was set on these\n", *report(rescaled(by_group, knots)), sep="\n")

    by_source = [
        scored
        for network, held_out in zip(folds, FOLDS, strict=True)
        for scored in score_sample(export(network), [one for one in sessions if one.source in held_out])
    ]
    print("\nSources held out\n", *report(rescaled(by_source, knots)), sep="\n")


if __name__ == "__main__":
    main()
