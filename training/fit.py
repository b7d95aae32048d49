"""Fine-tunes the encoder and its outputs."""

import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from stream_app.judge.builtin.encoder import Vocabulary
from stream_app.judge.builtin.head import ROLES
from training.corpus import CATEGORIES, Example
from training.network import Network
from training.public import Scorer

Draw = Callable[[random.Random, Scorer], list[Example]]

BATCH_TOKENS = 1200
BODY_RATE, OUTPUT_RATE = 1.2e-4, 1e-3
RATE_DECAY = 0.88  # for each layer down from the top
FROZEN_SHARE = 1 / 3  # of the layers, from the bottom
WARM_UP_SHARE = 0.06
SMOOTHING = 0.02  # some labels are wrong, and a sure network ranks badly
WORD_DROPOUT = 0.04
_MASK_TOKEN = 103


class Batch(NamedTuple):
    examples: list[Example]
    ids: Tensor
    is_context: Tensor


def fit(network: Network, vocabulary: Vocabulary, draw: Draw, passes: int, seed: int, pace: float) -> None:
    """Each pass draws its examples afresh. `pace` scales the learning rates."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    optimiser, rates = _optimiser(network)

    @torch.no_grad()
    def score(examples: list[Example]) -> list[float]:
        logits = {}
        for batch in _batches(examples, vocabulary, rng):
            logits.update(zip(batch.examples, _forward(network, batch)["harm"].tolist(), strict=True))
        return [logits[example] for example in examples]

    for number in range(passes):
        batches = list(_batches(draw(rng, score), vocabulary, rng))
        rng.shuffle(batches)
        total = 0.0
        for step, batch in enumerate(batches, 1):
            done = (number + step / len(batches)) / passes
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = pace * rate * min(done / WARM_UP_SHARE, 1 - done)
            is_dropped = (torch.rand(batch.ids.shape) < WORD_DROPOUT) & (batch.ids > _MASK_TOKEN)
            noisy = batch._replace(ids=batch.ids.masked_fill(is_dropped, _MASK_TOKEN))
            loss = _loss(_forward(network, noisy), batch.examples)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            total += loss.item()
        count = sum(len(batch.examples) for batch in batches)
        print(f"pass {number + 1}: {count} examples, loss {total / len(batches):.3f}", flush=True)


def _optimiser(network: Network) -> tuple[torch.optim.Optimizer, list[float]]:
    layers = network.body.layers
    tuned = layers[round(FROZEN_SHARE * len(layers)) :]
    network.body.requires_grad_(False)
    tuned.requires_grad_(True)
    groups = [{"params": part.parameters()} for part in (network.outputs, *reversed(tuned))]
    rates = [OUTPUT_RATE, *(BODY_RATE * RATE_DECAY**depth for depth in range(len(tuned)))]
    return torch.optim.AdamW(groups, fused=True), rates


def _batches(examples: list[Example], vocabulary: Vocabulary, rng: random.Random) -> Iterator[Batch]:
    """Of like length, so that little is spent on padding."""
    rows = [(example, *vocabulary.encode(example.piece, example.context)) for example in examples]
    rows.sort(key=lambda row: (len(row[1]), rng.random()))
    while rows:
        size = min(max(BATCH_TOKENS // len(rows[-1][1]), 8), 64)
        own, *columns = zip(*rows[-size:], strict=True)
        del rows[-size:]
        padded = (pad_sequence(list(map(torch.tensor, column)), batch_first=True) for column in columns)
        yield Batch(list(own), *padded)


def _forward(network: Network, batch: Batch) -> dict[str, Tensor]:
    with torch.autocast("cpu", torch.bfloat16):
        embeddings = network.body(batch.ids, batch.is_context, batch.ids == 0)
    logits = {name: layer(embeddings.float()) for name, layer in network.outputs.items()}
    roles = torch.tensor([[ROLES.index(example.role)] for example in batch.examples])
    return logits | {"harm": (logits["harm"] + logits["harm_by_role"].gather(1, roles))[:, 0]}


def _loss(logits: dict[str, Tensor], examples: list[Example]) -> Tensor:
    harm = _binary_loss(logits["harm"], [example.is_harmful for example in examples])
    foreign = _binary_loss(logits["foreign"][:, 0], [example.is_foreign for example in examples])
    named = torch.tensor([CATEGORIES.index(one.category) if one.category else -1 for one in examples])
    category = functional.cross_entropy(logits["category"], named, ignore_index=-1, reduction="sum")
    return (harm + 0.5 * foreign + 0.3 * category) / 32


def _binary_loss(logits: Tensor, labels: list[bool | None]) -> Tensor:
    targets = torch.tensor([1 - SMOOTHING if label else SMOOTHING / 4 for label in labels])
    known = torch.tensor([float(label is not None) for label in labels])
    return functional.binary_cross_entropy_with_logits(logits, targets, known, reduction="sum")
