"""`python -m deploy.local start|stop`: the commands behind `make services` and `make services-stop`."""

import argparse
import sys
from pathlib import Path

from deploy.local import KafkaServer, LaunchError, RedisServer


def start(kafka: KafkaServer, redis: RedisServer, env_file: Path) -> None:
    stopped = [server for server in (redis, kafka) if not server.pid]
    try:
        redis.start()
        kafka.start()
    except BaseException:
        # A failed start leaves things as it found them.
        for server in stopped:
            server.stop()
        raise
    settings = f"TURNWATCH_KAFKA={kafka.bootstrap}\nTURNWATCH_REDIS_URL={redis.url}\n"
    env_file.write_text(settings)
    print(f"Kafka and Redis are running. Their settings are in {env_file}:\n{settings}", end="")


def stop(kafka: KafkaServer, redis: RedisServer, env_file: Path) -> None:
    env_file.unlink(missing_ok=True)
    for server in (kafka, redis):
        outcome = "stopped" if server.pid else "was not running"
        server.stop()
        print(f"{server.name} {outcome}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.local", description="Local Kafka and Redis.")
    parser.add_argument("command", choices=["start", "stop"])
    parser.add_argument(
        "--directory", type=Path, default=Path(".services"), help="holds data and logs (default: .services)"
    )
    options = parser.parse_args()
    command = start if options.command == "start" else stop
    directory = options.directory
    try:
        command(KafkaServer(directory / "kafka"), RedisServer(directory / "redis"), directory / "env")
    except (LaunchError, OSError) as error:
        sys.exit(f"Could not {options.command} the services. {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
