"""One Redis or Valkey server, run with the configuration that we ship for production."""

from collections.abc import Sequence
from pathlib import Path

from deploy.local import programs
from deploy.local.server import HOST, Server

CONFIG_FILE = Path(__file__).resolve().parents[2] / "state" / "redis.conf"


class RedisServer(Server):
    """`arguments` override the configuration file, as in `["--appendonly", "no"]`."""

    name = "Redis"
    _ready_message = "Ready to accept connections"

    def __init__(self, directory: str | Path, arguments: Sequence[str] = ()) -> None:
        super().__init__(directory, ["client"])
        self.arguments = list(arguments)

    @property
    def port(self) -> int:
        return self._port("client")

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}/0"

    def _prepare(self) -> list[str | Path]:
        # Last, so that no override hides the line that says the server is ready.
        fixed = ["--port", str(self.port), "--loglevel", "notice", "--logfile", "", "--daemonize", "no"]
        return [programs.redis_server(), CONFIG_FILE, "--bind", HOST, *self.arguments, *fixed]
