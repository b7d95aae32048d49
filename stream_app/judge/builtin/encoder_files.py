"""Finds the encoder's two files: in the operator's folder, in the hub's cache, or on the hub."""

import hashlib
from pathlib import Path

import huggingface_hub as hub

from stream_app.model.errors import TurnwatchError

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MODEL_FILE = "onnx/model_quantized.onnx"
TOKENIZER_FILE = "tokenizer.json"

# The head was fitted to exactly this encoder. With any other it would give wrong scores and no error.
_SHA256 = {
    MODEL_FILE: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    TOKENIZER_FILE: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
_FETCH_COMMAND = f"hf download {REPOSITORY} {MODEL_FILE} {TOKENIZER_FILE} --revision {REVISION} --local-dir"


def read_encoder_file(name: str, model_dir: Path | None) -> bytes:
    path = model_dir / name if model_dir else _from_hub(name)
    remedy = f"Fetch it with: {_FETCH_COMMAND} {model_dir}" if model_dir else "Delete it and start again."
    try:
        content = path.read_bytes()
    except OSError as error:
        raise TurnwatchError(f"Cannot read the model file {path}: {error.strerror}. {remedy}") from error
    if hashlib.sha256(content).hexdigest() != _SHA256[name]:
        raise TurnwatchError(f"The model file {path} is damaged, or belongs to another model. {remedy}")
    return content


def _from_hub(name: str) -> Path:
    cached = hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # One request first: the download itself retries an unreachable hub for a long time.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, name, revision=REVISION))
        return Path(hub.hf_hub_download(REPOSITORY, name, revision=REVISION))
    except Exception as error:  # the client lets through its own errors, its HTTP library's and the disk's
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TurnwatchError(
            f"Cannot download the built-in judge's model from {hub.constants.ENDPOINT} ({cause}). "
            f"It is needed once. Check the network, or give a model folder made with: {_FETCH_COMMAND} FOLDER"
        ) from error
