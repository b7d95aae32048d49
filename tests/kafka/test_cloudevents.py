"""CloudEvents in both modes, from another Kafka client, on every partition."""

import json

import confluent_kafka

from stream_app.audit.keys import Keyring
from stream_app.model.events import EventKind, SessionKey
from stream_app.pipeline.inputs import control_record
from tests.support.commands import SECRET
from tests.support.deployment import QUIET
from tests.support.shapes import BODIES, READ, cloud_event


def test_both_modes_reach_their_session_from_any_partition_and_carry_no_control_event(deployment, judge):
    deployment.start_worker().ready()
    producer = confluent_kafka.Producer({"bootstrap.servers": deployment.kafka, **QUIET})

    def binary(subject, value, partition):
        attributes = cloud_event(None, subject=subject)
        headers = {f"ce_{name}": text for name, text in attributes.items() if text}
        producer.produce(f"{deployment.prefix}.turns", value, partition=partition, headers=headers)

    erase = control_record(EventKind.ERASE, SessionKey(None, "sealed"), "e", Keyring(SECRET)).value
    for partition in deployment.partitions("turns"):  # two of the three are strays
        binary(f"binary-{partition}", json.dumps(BODIES["anthropic"]), partition)
        binary("repeated", json.dumps(BODIES["gemini"]), partition)
        binary("broken", b'{"role": "us', partition)
        binary("sealed", erase, partition)
    assert producer.flush(30) == 0
    deployment.produce([cloud_event(BODIES["responses"], partitionkey="structured")], keyed=False)

    actions = deployment.actions(11)
    assert {name: [action["action"] for action in each] for name, each in actions.items()} == {
        **{name: ["continue"] for name in ("binary-0", "binary-1", "binary-2", "repeated", "structured")},
        **{name: ["restrict_tools"] * 3 for name in ("broken", "sealed")},
    }
    assert actions["repeated"][0]["input_id"] == "/gateway e1"
    asked = [request for request in judge.requests if not request.is_measurement]
    assert [[(turn["role"], turn["text"]) for turn in request.turns] for request in asked] == [READ] * 5
