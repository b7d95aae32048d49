import pytest

from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import load_settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TURNWATCH_KAFKA", "http://localhost:9092"),
        ("TURNWATCH_KAFKA", "localhost:99999"),
        ("TURNWATCH_REDIS_URL", "user:hunter2@localhost"),
        ("TURNWATCH_PREFIX", "two words"),
        ("TURNWATCH_PARTITIONS", "many"),
        ("TURNWATCH_TEXT_DAYS", "31.5"),
        ("TURNWATCH_SESSION_DAYS", "nan"),
        ("TURNWATCH_LOG_LEVEL", "chatty"),
        ("TURNWATCH_KAFKA_PASSWORD", "hunter2"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(TurnwatchError, match=name) as refusal:
        load_settings()
    assert value not in str(refusal.value)


@pytest.mark.parametrize(("name", "meant"), [("POLCY", "POLICY"), ("JUDGE_MODLE", "JUDGE_MODEL")])
def test_a_misspelt_setting_is_refused_with_the_right_name(monkeypatch, name, meant):
    monkeypatch.setenv(f"TURNWATCH_{name}", "x")
    with pytest.raises(TurnwatchError, match=f"TURNWATCH_{name} is unknown.*TURNWATCH_{meant}"):
        load_settings()


def test_empty_settings_and_those_that_kubernetes_adds_are_ignored(monkeypatch):
    expected = load_settings()
    for name in ("SERVICE_HOST", "SERVICE_PORT", "PORT", "PORT_8080_TCP"):
        monkeypatch.setenv(f"TURNWATCH_{name}", "8080")
    monkeypatch.setenv("TURNWATCH_PREFIX", "")
    assert load_settings() == expected
