"""Turns a piece of text into numbers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from stream_app.judge.builtin.encoder_files import MODEL_FILE, TOKENIZER_FILE, read_encoder_file

Floats = NDArray[np.float32]

VOCABULARY_SIZE = 30522
_MAX_TOKENS = 512


class Features(NamedTuple):
    embedding: Floats
    tokens: list[int]  # each id once, in order


class Encoder:
    """Safe to share between threads."""

    def __init__(self, model_dir: Path | None = None) -> None:
        tokenizer = Tokenizer.from_str(read_encoder_file(TOKENIZER_FILE, model_dir).decode())
        tokenizer.padding = None
        tokenizer.truncation = Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(
            read_encoder_file(MODEL_FILE, model_dir), options, providers=["CPUExecutionProvider"]
        )

    def features(self, piece: str) -> Features:
        ids = self.tokenize(piece)
        return Features(self._embed(ids), sorted(set(ids)))

    def tokenize(self, piece: str) -> list[int]:
        return self._tokenizer.encode(piece, encode_special_tokens=True).ids

    def _embed(self, token_ids: list[int]) -> Floats:
        """The mean of the token vectors, then their maximum, in which a few telling words still show.

        Never batch this. The model picks its quantisation scale from the whole batch, so one session's
        text would change another's score.
        """
        ids = np.array([token_ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = self._model.run(None, inputs)[0][0]
        pooled = np.stack([tokens.mean(axis=0), tokens.max(axis=0)])
        embedding: Floats = (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).ravel()
        embedding[abs(embedding) < 1e-6] = 0  # dead outputs near 1e-33 make arithmetic many times slower
        return embedding
