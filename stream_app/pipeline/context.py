"""What all the partitions of one process share."""

from dataclasses import dataclass, field

from stream_app.audit.keys import Keyring
from stream_app.judge.port import Judge
from stream_app.model.limits import MIB
from stream_app.model.policy import Policy
from stream_app.model.settings import Settings
from stream_app.pipeline.live_policy import InForce, LivePolicy
from stream_app.pipeline.lone_failures import LoneFailures
from stream_app.pipeline.policy_history import PolicyRecord
from stream_app.pipeline.retention import Retention
from stream_app.pipeline.sessions import SessionCache

_IN_USE_SHARE = 8  # a session is larger than the input that wakes it


@dataclass(frozen=True)
class Context:
    live: LivePolicy
    keyring: Keyring
    retention: Retention
    cache: SessionCache
    settings: Settings
    lone_failures: LoneFailures = field(default_factory=LoneFailures)

    @classmethod
    def of(
        cls,
        settings: Settings,
        policy: Policy,
        judge: Judge,
        keyring: Keyring,
        applied: PolicyRecord | None = None,
    ) -> "Context":
        cache = SessionCache(settings.cache_mib * MIB, _IN_USE_SHARE * settings.max_in_flight_mib * MIB)
        return cls(
            LivePolicy(InForce(policy, judge, applied)), keyring, Retention.of(settings), cache, settings
        )
