"""A model folder: the encoder, its vocabulary and the head. None of the three can run code when loaded."""

import gzip
import hashlib
import io
import zipfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from stream_app.judge.builtin.encoder import Encoder, Vocabulary
from stream_app.judge.builtin.head import Head
from stream_app.model.errors import TurnwatchError

SHIPPED = Path(__file__).with_name("weights")
ENCODER_FILE, VOCABULARY_FILE, HEAD_FILE = FILES = ("encoder.onnx.gz", "tokenizer.json.gz", "head.npz")
_REMEDY = "A model folder is what `turnwatch train` writes. The shipped model needs no folder and no network."


@dataclass(frozen=True)
class Model:
    packed_encoder: bytes
    packed_vocabulary: bytes
    head: Head

    @classmethod
    def of(cls, encoder: bytes, vocabulary: bytes, head: Head) -> Self:
        return cls(gzip.compress(encoder, mtime=0), gzip.compress(vocabulary, mtime=0), head)

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        folder = folder or SHIPPED
        encoder, vocabulary, head = (_read(folder / name) for name in FILES)
        try:
            with np.load(io.BytesIO(head), allow_pickle=False) as arrays:
                model = cls(encoder, vocabulary, Head(**{one.name: arrays[one.name] for one in fields(Head)}))
                digest = str(arrays["digest"])
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise TurnwatchError(f"The model file {folder / HEAD_FILE} is damaged. {_REMEDY}") from None
        # With any other encoder, the head would give wrong scores and no error.
        if digest != model.digest():
            raise TurnwatchError(f"A file in {folder} is damaged, or belongs to another model. {_REMEDY}")
        return model

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ENCODER_FILE).write_bytes(self.packed_encoder)
        (folder / VOCABULARY_FILE).write_bytes(self.packed_vocabulary)
        np.savez(folder / HEAD_FILE, digest=self.digest(), **asdict(self.head))

    def digest(self) -> str:
        digest = hashlib.sha256(self.packed_encoder + self.packed_vocabulary)
        for array in vars(self.head).values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def open_encoder(self) -> Encoder:
        vocabulary = Vocabulary(gzip.decompress(self.packed_vocabulary).decode())
        return Encoder(gzip.decompress(self.packed_encoder), vocabulary)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise TurnwatchError(f"Cannot read the model file {path}: {error.strerror}. {_REMEDY}") from error
