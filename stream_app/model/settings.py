"""The deployment's settings, from environment variables. The judge and the server have their own."""

import difflib
import os
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import DirectoryPath, Field, FilePath, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from stream_app.model.environment import from_environment, variable_name
from stream_app.model.errors import TurnwatchError
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.server_settings import ServerSettings

DAY_S = 86_400
_PREFIX = "TURNWATCH_"
_SERVER = re.compile(r"(\[[0-9a-fA-F:]+\]|[\w.-]+)(?::(\d{1,5}))?")


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "turnwatch"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    kafka: str | None = Field(None, description="Bootstrap servers, as `host:port,host:port`.")
    redis_url: SecretStr | None = Field(None, description="A `redis://`, `rediss://` or `unix://` URL.")
    prefix: str = Field(
        "turnwatch",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$",
        description="Prefix of the topics, the consumer group and the Redis keys.",
    )
    secret: SecretStr | None = Field(
        None, description="Signs audit records, control events and tokens. Required with Kafka."
    )
    other_secrets: SecretStr | None = Field(
        None, description="Comma-separated secrets that are accepted but not signed with, for rotation."
    )
    policy: Path | None = Field(None, description="The policy file.")
    data_dir: Path = Field(
        default_factory=_default_data_dir,
        description="The embedded engine's folder. By default `~/.local/share/turnwatch`.",
    )
    builtin_model_dir: DirectoryPath | None = Field(
        None, description="A model folder from `turnwatch train`, in place of the shipped model."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The log level.")

    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = Field(
        None, description="By default `SASL_SSL` with a user name, `SSL` with a certificate, else plain."
    )
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="The SASL mechanism."
    )
    kafka_username: str | None = Field(None, description="The SASL user.")
    kafka_password: SecretStr | None = Field(None, description="The SASL password.")
    kafka_ca_file: FilePath | None = Field(None, description="The brokers' CA, if the system lacks it.")
    kafka_cert_file: FilePath | None = Field(None, description="A client certificate.")
    kafka_key_file: FilePath | None = Field(None, description="The client certificate's key.")
    partitions: int = Field(12, ge=1, le=10_000, description="Partitions of a newly created turns topic.")
    replication: int | None = Field(
        None, ge=1, description="Replicas of newly created topics. By default one per broker, up to 3."
    )
    group_timeout_s: float = Field(
        10, ge=1, le=300, description="How long a silent worker keeps its partitions."
    )
    drain_s: float = Field(20, ge=0, le=3600, description="How long a stopping worker finishes its work.")

    accept_trimmed_audit: bool = Field(
        False, description="Rebuild an empty store from an audit that has lost its oldest records."
    )

    max_in_flight: int = Field(20_000, ge=1, description="Unfinished inputs at which consumption pauses.")
    max_in_flight_mib: int = Field(64, ge=1, description="The same limit, by size.")
    cache_mib: int = Field(128, ge=0, description="Memory for idle sessions.")
    text_days: float = Field(7, gt=0, le=36_500, description="How long an idle session keeps its text.")
    session_days: float = Field(
        30, gt=0, le=36_500, description="How long an idle session keeps its score and restrictions."
    )

    @field_validator("kafka")
    @classmethod
    def _servers(cls, value: str | None) -> str | None:
        if value is None:
            return None
        servers = [server.strip().removeprefix("kafka://") for server in value.split(",")]
        matches = [_SERVER.fullmatch(server) for server in servers]
        if not all(match and int(match[2] or 0) <= 65_535 for match in matches):
            raise ValueError("expected host:port, or several with commas between them")
        return ",".join(servers)

    @field_validator("redis_url")
    @classmethod
    def _redis_scheme(cls, value: SecretStr | None) -> SecretStr | None:
        if value and not value.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("expected a URL that starts with redis://, rediss:// or unix://")
        return value

    @field_validator("log_level", mode="before")
    @classmethod
    def _any_case(cls, value: str) -> str:
        return value.lower()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.text_days > self.session_days:
            raise ValueError("TURNWATCH_TEXT_DAYS must not be above TURNWATCH_SESSION_DAYS")
        if self.security_protocol.startswith("SASL") and not (self.kafka_username and self.kafka_password):
            raise ValueError("SASL needs both TURNWATCH_KAFKA_USERNAME and TURNWATCH_KAFKA_PASSWORD")
        return self

    @property
    def security_protocol(self) -> str:
        if self.kafka_security_protocol:
            return self.kafka_security_protocol
        if self.kafka_username or self.kafka_password:
            return "SASL_SSL"
        return "SSL" if self.kafka_ca_file or self.kafka_cert_file else "PLAINTEXT"


def load_settings() -> Settings:
    _refuse_misspelt_names()
    return from_environment(Settings)


def _refuse_misspelt_names() -> None:
    """Only near misses count: Kubernetes adds TURNWATCH_ variables of its own for a service of that name."""
    known = [
        variable_name(group, field).removeprefix(_PREFIX)
        for group in (Settings, JudgeSettings, ServerSettings)
        for field in group.model_fields
    ]
    for name in os.environ:
        short = name.removeprefix(_PREFIX)
        is_unknown = name.startswith(_PREFIX) and short not in known
        if is_unknown and (near := difflib.get_close_matches(short, known, n=1, cutoff=0.82)):
            raise TurnwatchError(f"Bad setting. {name} is unknown. Did you mean {_PREFIX}{near[0]}?")
