import os
import signal
import socket

import psutil
import pytest
from redis import Redis

from deploy.local import LaunchError, RedisServer


def test_the_shared_redis_stores_a_key(redis_url, prefix):
    with Redis.from_url(redis_url) as client:
        client.set(prefix, "value")
        assert client.getdel(prefix) == b"value"


@pytest.mark.parametrize("end", [RedisServer.stop, RedisServer.kill])
def test_a_restart_keeps_the_url_and_the_data(own_redis, end):
    url, pid = own_redis.url, own_redis.pid
    with Redis.from_url(url) as client:
        client.set("session", "terminated")

    end(own_redis)
    assert not psutil.pid_exists(pid)

    with RedisServer(own_redis.directory) as restarted, Redis.from_url(url) as client:
        assert restarted.url == url
        assert client.get("session") == b"terminated"
    assert own_redis.pid is None


def test_arguments_override_the_shipped_configuration(own_redis):
    own_redis.stop()
    own_redis.arguments = ["--appendfsync", "always"]
    with Redis.from_url(own_redis.start().url) as client:
        assert client.config_get("appendfsync", "appendonly", "maxmemory-policy", "bind") == {
            "appendfsync": "always",
            "appendonly": "yes",
            "maxmemory-policy": "noeviction",
            "bind": "127.0.0.1",
        }


def test_a_bad_argument_is_named(own_redis):
    own_redis.stop()
    own_redis.arguments = ["--appendfsync", "sometimes"]
    with pytest.raises(LaunchError, match=r"(?s)exited while starting.*sometimes"):
        own_redis.start()


def test_a_port_that_was_taken_meanwhile_is_named(own_redis):
    own_redis.stop()
    taken = socket.create_server(("127.0.0.1", own_redis.port))
    with taken, pytest.raises(LaunchError, match=f"port {own_redis.port} is in use"):
        own_redis.start()


def test_a_paused_server_still_stops_cleanly(own_redis):
    os.kill(own_redis.pid, signal.SIGSTOP)
    own_redis.stop()
    assert "ready to exit" in own_redis.log_file.read_text()
