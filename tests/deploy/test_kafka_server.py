import ssl

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError

from deploy.local import KafkaServer, LaunchError


async def produce(bootstrap, topic, value, **options):
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, enable_idempotence=True, **options) as producer:
        await producer.send_and_wait(topic, value)


async def consume(bootstrap, topic, count, **options):
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=bootstrap, auto_offset_reset="earliest", fetch_max_wait_ms=50, **options
    ) as consumer:
        return [(await consumer.getone()).value for _ in range(count)]


def sasl(server, mechanism, password):
    return {
        "security_protocol": "SASL_SSL",
        "ssl_context": ssl.create_default_context(cafile=server.ca_file),
        "sasl_mechanism": mechanism,
        "sasl_plain_username": server.username,
        "sasl_plain_password": password,
    }


async def test_a_group_resumes_from_its_commit_on_the_shared_broker(kafka, prefix):
    await produce(kafka, prefix, b"first")
    assert await consume(kafka, prefix, 1, group_id=prefix) == [b"first"]
    await produce(kafka, prefix, b"second")
    assert await consume(kafka, prefix, 1, group_id=prefix) == [b"second"]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_the_broker_has_the_jars_for_every_codec(kafka, prefix, codec):
    await produce(kafka, prefix, b"turn " * 1000, compression_type=codec)
    assert await consume(kafka, prefix, 1) == [b"turn " * 1000]


async def test_a_restart_after_a_crash_keeps_the_address_and_data_and_takes_new_properties(own_kafka):
    bootstrap, pid = own_kafka.bootstrap, own_kafka.pid
    await produce(bootstrap, "turns", b"before")

    own_kafka.kill()
    assert own_kafka.pid is None
    assert not psutil.pid_exists(pid)
    own_kafka.properties["num.partitions"] = 3
    own_kafka.start()

    assert own_kafka.bootstrap == bootstrap
    await produce(bootstrap, "turns", b"after")
    assert await consume(bootstrap, "turns", 2) == [b"before", b"after"]
    async with AIOKafkaProducer(bootstrap_servers=bootstrap) as producer:
        assert await producer.partitions_for("later") == {0, 1, 2}


def test_a_bad_property_is_named(secure_kafka, tmp_path):
    server = KafkaServer(tmp_path, {"num.partitions": "many"})
    with pytest.raises(LaunchError, match=r"many for configuration num\.partitions"):
        server.start()
    assert server.pid is None


def test_every_listener_is_on_loopback(secure_kafka):
    sockets = psutil.Process(secure_kafka.pid).net_connections()
    assert [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"] == ["127.0.0.1"] * 4


async def test_the_certificate_passes_strict_verification(secure_kafka, prefix):
    context = ssl.create_default_context(cafile=secure_kafka.ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    await produce(secure_kafka.ssl_bootstrap, prefix, b"turn", security_protocol="SSL", ssl_context=context)
    assert await consume(secure_kafka.bootstrap, prefix, 1) == [b"turn"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
async def test_sasl_admits_only_the_right_password(secure_kafka, prefix, mechanism):
    address = secure_kafka.sasl_bootstrap
    with pytest.raises(KafkaError):
        await produce(address, prefix, b"wrong", **sasl(secure_kafka, mechanism, "wrong"))
    await produce(address, prefix, b"right", **sasl(secure_kafka, mechanism, secure_kafka.password))
    assert await consume(secure_kafka.bootstrap, prefix, 1) == [b"right"]
