"""The encoder as torch trains it, and its export to the form that the judge runs."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from stream_app.judge.builtin.head import RISK_KNOTS, ROLES, Head
from training.corpus import CATEGORIES

WIDTH, ATTENTION_HEADS = 384, 12
# Our names for the parts of a published BERT, in the order of replacement.
_NAMES = {
    "embeddings.word_embeddings": "words",
    "embeddings.position_embeddings": "positions",
    "embeddings.token_type_embeddings": "kinds",
    "embeddings.LayerNorm": "norm",
    "encoder.layer": "layers",
    "attention.self.": "",
    "attention.output.dense": "mix",
    "attention.output.LayerNorm": "mix_norm",
    "intermediate.dense": "up",
    "output.dense": "down",
    "output.LayerNorm": "down_norm",
}


class Base(NamedTuple):
    repository: str
    revision: str
    layers: int

    def file(self, name: str) -> Path:
        return Path(hf_hub_download(self.repository, name, revision=self.revision))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mix_norm, self.down_norm = nn.LayerNorm(WIDTH, 1e-12), nn.LayerNorm(WIDTH, 1e-12)

    def forward(self, states: Tensor, padding: Tensor | None) -> Tensor:
        query, key, value = (
            part(states).reshape(len(states), -1, ATTENTION_HEADS, WIDTH // ATTENTION_HEADS).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        affinity = query @ key.transpose(2, 3) * (WIDTH // ATTENTION_HEADS) ** -0.5
        if padding is not None:
            affinity = affinity.masked_fill(padding[:, None, None], -1e4)
        attended = (affinity.softmax(-1) @ value).transpose(1, 2).reshape(len(states), -1, WIDTH)
        states = self.mix_norm(states + self.mix(attended))
        return self.down_norm(states + self.down(functional.gelu(self.up(states))))


class Body(nn.Module):
    def __init__(self, base: Base) -> None:
        super().__init__()
        self.words, self.positions, self.kinds = (nn.Embedding(size, WIDTH) for size in (30522, 512, 2))
        self.norm = nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(Layer() for _ in range(base.layers))
        weights = {}
        for name, tensor in load_file(base.file("model.safetensors")).items():
            for theirs, ours in _NAMES.items():
                name = name.replace(theirs, ours)
            weights[name] = tensor
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, ids: Tensor, is_context: Tensor, padding: Tensor | None = None) -> Tensor:
        """The mean state halfway up, which still knows the topic and the language, and at the top."""
        states = self.norm(self.words(ids) + self.kinds(is_context) + self.positions.weight[: ids.shape[1]])
        means = []
        for depth, layer in enumerate(self.layers, 1):
            states = layer(states, padding)
            if depth in (len(self.layers) // 2, len(self.layers)):
                means.append(_mean(states, padding))
        return torch.cat(means, 1)


def _mean(states: Tensor, padding: Tensor | None) -> Tensor:
    if padding is None:
        return states.mean(1)
    kept = ~padding[..., None]
    return (states * kept).sum(1) / kept.sum(1)


class Network(nn.Module):
    def __init__(self, base: Base) -> None:
        super().__init__()
        self.body = Body(base)
        sizes = {"harm": 1, "harm_by_role": len(ROLES), "foreign": 1, "category": len(CATEGORIES)}
        self.outputs = nn.ModuleDict({name: nn.Linear(2 * WIDTH, size) for name, size in sizes.items()})
        for parameter in self.outputs.parameters():
            nn.init.zeros_(parameter)

    def head(self) -> Head:
        """It has no calibration and no anchors yet."""
        rows = {
            name: torch.column_stack([layer.weight, layer.bias]).detach().numpy()
            for name, layer in self.outputs.items()
        }
        knots = np.tile(np.linspace(-8, 8, len(RISK_KNOTS), dtype=np.float32), (len(ROLES), 1))
        harm = rows["harm"] + rows["harm_by_role"]
        return Head(
            harm, rows["foreign"], rows["category"], np.array(CATEGORIES), knots, np.empty(0, np.float32)
        )

    def encoder(self) -> bytes:
        """ONNX with 7-bit weights: 8 bits overflow on CPUs that lack VNNI."""
        names = ["ids", "is_context"]
        with tempfile.TemporaryDirectory() as folder:
            exact, small = Path(folder, "exact.onnx"), Path(folder, "small.onnx")
            torch.onnx.export(
                self.body.eval(),
                tuple(torch.zeros((1, 9), dtype=torch.int64) for _ in names),
                exact,
                input_names=names,
                dynamic_axes={name: {1: "tokens"} for name in names},
                opset_version=20,
                dynamo=False,  # the newer exporter writes this machine's paths into the file
            )
            quantize_dynamic(exact, small, per_channel=True, reduce_range=True)
            return small.read_bytes()
