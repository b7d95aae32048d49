from dataclasses import replace

import numpy as np
import pytest

from stream_app.judge.builtin.model import ENCODER_FILE, FILES, HEAD_FILE, SHIPPED, Model
from stream_app.model.errors import TurnwatchError


@pytest.fixture
def folder(tmp_path):
    Model.load().save(tmp_path)
    return tmp_path


def test_the_shipped_model_is_under_30_mb():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 30_000_000


def test_a_saved_model_is_the_same_model_and_another_head_is_not(folder):
    model = Model.load(folder)
    assert model.digest() == Model.load().digest()
    assert replace(model, head=replace(model.head, harm=model.head.harm + 1)).digest() != model.digest()


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(TurnwatchError, match=f"{name}: No such file"):
        Model.load(folder)


@pytest.mark.parametrize("name", [ENCODER_FILE, HEAD_FILE])
@pytest.mark.parametrize("kept_bytes", [0, 2, 5000])
def test_a_file_that_was_cut_short_is_refused(folder, name, kept_bytes):
    (folder / name).write_bytes((folder / name).read_bytes()[:kept_bytes])
    with pytest.raises(TurnwatchError, match="damaged"):
        Model.load(folder)


def test_a_head_that_holds_a_pickle_is_refused(folder):
    arrays = dict(np.load(folder / HEAD_FILE)) | {"harm": np.array([{}], dtype=object)}
    np.savez(folder / HEAD_FILE, **arrays)
    with pytest.raises(TurnwatchError, match=r"head\.npz is damaged"):
        Model.load(folder)
