"""The worker and its commands over TLS and SASL."""

import pytest

from tests.support.commands import turn, write_jsonl
from tests.support.deployment import Deployment


def secure_settings(server, mechanism):
    trust = {"TURNWATCH_KAFKA_CA_FILE": str(server.ca_file)}
    if mechanism is None:
        return trust | {"TURNWATCH_KAFKA": server.ssl_bootstrap}
    return trust | {
        "TURNWATCH_KAFKA": server.sasl_bootstrap,
        "TURNWATCH_KAFKA_SASL_MECHANISM": mechanism,
        "TURNWATCH_KAFKA_USERNAME": server.username,
        "TURNWATCH_KAFKA_PASSWORD": server.password,
    }


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256"])
def test_turns_are_scored_over_tls(secure_kafka, redis_url, prefix, tmp_path, judge, mechanism):
    settings = judge.env | secure_settings(secure_kafka, mechanism)
    with Deployment(secure_kafka.bootstrap, redis_url, prefix, tmp_path, settings) as deployment:
        worker = deployment.start_worker()
        deployment.run("send", write_jsonl(tmp_path / "turns.jsonl", [turn("s", "risk=0.75")]))
        assert deployment.actions(1)["s"][0]["action"] == "restrict_tools"
        assert secure_kafka.password not in worker.log


@pytest.mark.parametrize("wrong", [{"TURNWATCH_KAFKA_PASSWORD": "not-it"}, {"TURNWATCH_KAFKA_CA_FILE": ""}])
def test_a_wrong_password_or_an_unknown_authority_is_refused(
    secure_kafka, redis_url, prefix, tmp_path, wrong
):
    settings = secure_settings(secure_kafka, "PLAIN") | wrong
    with Deployment(secure_kafka.bootstrap, redis_url, prefix, tmp_path, settings) as deployment:
        assert "TURNWATCH_KAFKA" in deployment.run("tail", expect=2).stderr
