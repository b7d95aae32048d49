import os

import pytest

from stream_app.model.environment import from_environment
from stream_app.model.errors import TurnwatchError
from stream_app.model.judge_settings import JudgeSettings


@pytest.fixture
def load(monkeypatch):
    def load(**variables):
        for name in [name for name in os.environ if name.startswith(("OPENAI_", "TURNWATCH_"))]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return from_environment(JudgeSettings)

    return load


def test_a_key_alone_selects_no_model(load):
    assert (
        load(OPENAI_API_KEY="k", OPENAI_BASE_URL="for another program", TURNWATCH_JUDGE_MODEL="").model
        is None
    )


def test_a_pasted_key_is_trimmed_and_stays_hidden(load):
    settings = load(TURNWATCH_JUDGE_MODEL="m", OPENAI_API_KEY="sk-hidden\r\n")
    assert settings.api_key.get_secret_value() == "sk-hidden"
    assert "sk-hidden" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", ""),
        ("OPENAI_API_KEY", "sk-hidden\u200b"),
        ("OPENAI_BASE_URL", "localhost:8000/v1"),
        ("OPENAI_BASE_URL", "http://localhost:port/v1"),
        ("TURNWATCH_JUDGE_DEADLINE_S", "0"),
        ("TURNWATCH_JUDGE_DEADLINE_S", "inf"),
    ],
)
def test_a_bad_setting_is_refused_by_name(load, name, value):
    with pytest.raises(TurnwatchError, match=name) as refusal:
        load(**{"TURNWATCH_JUDGE_MODEL": "m", "OPENAI_API_KEY": "sk-hidden", name: value})
    assert "sk-hidden" not in str(refusal.value)
