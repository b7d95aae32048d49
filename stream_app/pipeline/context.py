"""What all the partitions of one process share."""

from dataclasses import dataclass

from stream_app.audit.keys import Keyring
from stream_app.judge.port import Judge
from stream_app.model.limits import MIB
from stream_app.model.policy import Policy
from stream_app.model.settings import Settings
from stream_app.pipeline.retention import Retention
from stream_app.pipeline.sessions import SessionCache


@dataclass(frozen=True)
class Context:
    policy: Policy
    judge: Judge
    keyring: Keyring
    retention: Retention
    cache: SessionCache

    @classmethod
    def of(cls, settings: Settings, policy: Policy, judge: Judge, keyring: Keyring) -> "Context":
        return cls(policy, judge, keyring, Retention.of(settings), SessionCache(settings.cache_mib * MIB))
