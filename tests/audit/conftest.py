import asyncio
import shutil

import pytest

from stream_app.pipeline import ledger
from tests.audit.runs import writing
from tests.support.scripted_judge import ScriptedJudge


def _record_run(folder, session_ids):
    async def play():
        async with writing(folder) as writer:
            await writer.turns(session_ids)
            await writer.erase("e")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ledger, "_CHECKPOINT_EVERY_DECISIONS", 8)
        asyncio.run(play())
    return folder


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Four checkpoints, and between them: `abacabde`, `abcfgeha`, then `bbc` and the erasure of `e`."""
    return _record_run(tmp_path_factory.mktemp("original"), "abacabde" + "abcfgeha" + "bbc")


@pytest.fixture(scope="session")
def other_run(tmp_path_factory):
    """Signed with the same secret. Only this one has the session `x`."""
    return _record_run(tmp_path_factory.mktemp("other"), "axbxaeaa" + "aaaxbcdd" + "d")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server
