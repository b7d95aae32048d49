"""One Apache Kafka node in KRaft mode, as both broker and controller."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from deploy.local import programs
from deploy.local.certificates import CA_FILE, KEYSTORE_FILE, KEYSTORE_PASSWORD, create_certificates
from deploy.local.jars import kafka_classpath
from deploy.local.server import HOST, Server

_PROPERTIES_FILE = "server.properties"

# The defaults suit a cluster. These suit one node that has to start and rebalance quickly.
SINGLE_NODE_PROPERTIES = {
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": "2097152",
    # After a crash the broker cannot register again until its old session ends: 9 s by default.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
}

_JVM_OPTIONS = [
    "-Xms256m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    # The optimising compiler doubles the CPU time of a start, and competes with the worker while it warms up.
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.coordinator.group.GroupMetadataManager=info",
]


class KafkaServer(Server):
    """`properties` override the broker's settings.

    `secure` adds an SSL listener and a SASL_SSL listener (PLAIN and SCRAM-SHA-256) to the plain one. Choose
    it at a folder's first start, which is when Kafka stores the SCRAM user.
    """

    name = "Kafka"
    _ready_message = "Kafka Server started"
    username = "turnwatch"
    # No secret: the plain listener beside it asks for nothing.
    password = "throwaway-password"

    def __init__(
        self, directory: str | Path, properties: Mapping[str, str | int] | None = None, secure: bool = False
    ) -> None:
        self._protocols = ["PLAINTEXT", "SSL", "SASL_SSL"] if secure else ["PLAINTEXT"]
        super().__init__(directory, [*self._protocols, "CONTROLLER"])
        self.properties = dict(properties or {})
        self.secure = secure
        self.ca_file = self.directory / CA_FILE

    @property
    def bootstrap(self) -> str:
        return self._address("PLAINTEXT")

    @property
    def ssl_bootstrap(self) -> str:
        return self._address("SSL")

    @property
    def sasl_bootstrap(self) -> str:
        return self._address("SASL_SSL")

    def _address(self, listener: str) -> str:
        return f"{HOST}:{self._port(listener)}"

    def _prepare(self) -> list[str | Path]:
        java: list[str | Path] = [programs.java(), *_JVM_OPTIONS, "-cp", kafka_classpath()]
        properties = {**SINGLE_NODE_PROPERTIES, **self._node_properties()}
        if self.secure:
            create_certificates(self.directory)
            properties |= self._security_properties()
        lines = [f"{key}={value}\n" for key, value in {**properties, **self.properties}.items()]
        (self.directory / _PROPERTIES_FILE).write_text("".join(lines))
        if not (self.directory / "data" / "meta.properties").exists():
            self._format(java)
        return [*java, "kafka.Kafka", _PROPERTIES_FILE]

    def _format(self, java: list[str | Path]) -> None:
        arguments = [f"--cluster-id={secrets.token_urlsafe(16)}", f"--config={_PROPERTIES_FILE}"]
        if self.secure:
            arguments += ["--add-scram", f"SCRAM-SHA-256=[name={self.username},password={self.password}]"]
        command = [*java, "kafka.tools.StorageTool", "format", *arguments]
        programs.run("Formatting Kafka's storage", command, cwd=self.directory)

    def _node_properties(self) -> dict[str, str]:
        return {
            "process.roles": "broker,controller",
            "node.id": "1",
            "log.dirs": "data",
            "controller.quorum.voters": f"1@{self._address('CONTROLLER')}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(f"{name}://{self._address(name)}" for name in self._listeners),
            "advertised.listeners": ",".join(f"{name}://{self._address(name)}" for name in self._protocols),
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in self._protocols)]
            ),
        }

    def _security_properties(self) -> dict[str, str]:
        modules = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": KEYSTORE_FILE,
            "ssl.keystore.password": KEYSTORE_PASSWORD,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
                f"{modules}.scram.ScramLoginModule required;"
            ),
        }
