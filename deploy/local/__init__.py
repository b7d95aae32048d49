"""Real Kafka and Redis on loopback, with no root and no Docker: for development, tests and benchmarks."""

from deploy.local.errors import LaunchError
from deploy.local.kafka import KafkaServer
from deploy.local.redis import RedisServer

__all__ = ["KafkaServer", "LaunchError", "RedisServer"]
