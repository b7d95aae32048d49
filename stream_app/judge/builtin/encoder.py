"""Turns a piece of text, and what was said before it, into numbers."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

Floats = NDArray[np.float32]

_START, _SEPARATOR = 101, 102


class Vocabulary:
    def __init__(self, tokenizer_json: str) -> None:
        tokenizer = Tokenizer.from_str(tokenizer_json)
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def encode(self, piece: str, context: Sequence[str] = ()) -> tuple[list[int], list[int]]:
        """Token ids, and for each whether it is context. Nothing that a user types can pass for context."""
        before = [token for text in context for token in (*self._tokens(text)[-40:], _SEPARATOR)]
        # No piece is this long, except in a script whose every letter is several tokens.
        own = [*self._tokens(piece)[:380], _SEPARATOR]
        return [_START, *before, *own], [0] + [1] * len(before) + [0] * len(own)

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids


class Encoder:
    """Safe to share between threads."""

    def __init__(self, network: bytes, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._network = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])

    def embed(self, piece: str, context: Sequence[str] = ()) -> Floats:
        """Never batch this.

        The network picks its quantisation scale from the whole batch, so one session's text would change
        another's score.
        """
        ids, is_context = np.array(self._vocabulary.encode(piece, context), dtype=np.int64)[:, None]
        embedding: Floats = self._network.run(None, {"ids": ids, "is_context": is_context})[0][0]
        return embedding
