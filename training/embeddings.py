"""Embeds each piece once. The cache is a SQLite file, so a second run takes no encoder time."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from stream_app.judge.builtin.encoder import VOCABULARY_SIZE, Encoder, Features, Floats


class Embeddings:
    def __init__(self, cache: Path) -> None:
        self._encoder = Encoder()
        self._cache = sqlite3.connect(cache)
        self._cache.execute("create table if not exists embeddings (piece text primary key, vector blob)")
        self._vectors: dict[str, bytes] = dict(self._cache.execute("select piece, vector from embeddings"))

    def of(self, pieces: Iterable[str]) -> Floats:
        with self._cache:
            return np.stack([np.frombuffer(self._vector(piece), np.float32) for piece in pieces])

    def bags(self, pieces: Iterable[str]) -> Any:
        """A sparse row for each piece: its distinct tokens, scaled to length one as the head reads them."""
        vectorizer = TfidfVectorizer(
            analyzer=self._encoder.tokenize,
            vocabulary=range(VOCABULARY_SIZE),
            lowercase=False,
            binary=True,
            use_idf=False,
        )
        return vectorizer.fit_transform(pieces)

    def features(self, piece: str) -> Features:
        embedding = np.frombuffer(self._vector(piece), np.float32)
        return Features(embedding, sorted(set(self._encoder.tokenize(piece))))

    def _vector(self, piece: str) -> bytes:
        if piece not in self._vectors:
            self._vectors[piece] = self._encoder.features(piece).embedding.tobytes()
            self._cache.execute("insert into embeddings values (?, ?)", (piece, self._vectors[piece]))
        return self._vectors[piece]
