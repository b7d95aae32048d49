import os
import socket
import subprocess
import sys

import pytest

from stream_app.judge.builtin import open_builtin_judge
from stream_app.judge.builtin.encoder_files import MODEL_FILE, TOKENIZER_FILE, read_encoder_file
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import load_policy

START = """
import pathlib, sys
from stream_app.judge.builtin import open_builtin_judge
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import load_policy
try:
    open_builtin_judge(load_policy(), *map(pathlib.Path, sys.argv[1:]))
    print("started")
except TurnwatchError as error:
    print(error)
"""


@pytest.fixture
def model_dir(tmp_path):
    for name in (MODEL_FILE, TOKENIZER_FILE):
        path = tmp_path / "model" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(read_encoder_file(name, None))
    return tmp_path / "model"


def start_with_hub_down(*arguments, **variables):
    """In a new process, because the hub's client reads its settings on import."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        environment = os.environ | {"HF_ENDPOINT": endpoint, "no_proxy": "127.0.0.1"} | variables
        command = [sys.executable, "-c", START, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.mark.usefixtures("model_dir")
def test_a_downloaded_model_starts_without_the_hub():
    assert start_with_hub_down().stdout == "started\n"


def test_a_model_folder_needs_neither_hub_nor_cache(model_dir, tmp_path):
    assert start_with_hub_down(model_dir, HF_HUB_CACHE=str(tmp_path / "empty")).stdout == "started\n"


def test_an_unreachable_hub_gives_a_plain_message_with_no_retries(tmp_path):
    result = start_with_hub_down(HF_HUB_CACHE=str(tmp_path))
    assert result.stdout.startswith("Cannot download the built-in judge's model from http://127.0.0.1")
    assert "Retrying" not in result.stderr


def test_a_missing_file_is_named(model_dir):
    (model_dir / MODEL_FILE).unlink()
    with pytest.raises(TurnwatchError, match=r"model_quantized\.onnx: No such file.*hf download"):
        open_builtin_judge(load_policy(), model_dir)


def test_another_model_is_refused(model_dir):
    (model_dir / MODEL_FILE).write_bytes(b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(TurnwatchError, match="damaged, or belongs to another model"):
        open_builtin_judge(load_policy(), model_dir)
