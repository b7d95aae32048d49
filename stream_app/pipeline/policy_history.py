"""Every policy that a deployment has been given, as signed records of a permanent log."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ValidationError

from stream_app.audit.keys import BadSealError, Keyring, Purpose, UnknownKeyError
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.policy import Policy, policy_from_toml
from stream_app.pipeline.permanent_log import PermanentLog


class PolicyRecord(BaseModel, frozen=True):
    """With no author, it only notes that a process started with this file while nothing was applied."""

    schema_version: Literal[1] = 1
    at: AwareDatetime
    author: str | None
    version: str
    text: str

    def load(self) -> Policy:
        return policy_from_toml(self.text, f"The stored policy {self.version}")


class Applied(NamedTuple):
    record: PolicyRecord
    replaced: PolicyRecord | None


class PolicyHistory:
    """A `Reader`. Times only rise, so a copy of an old record cannot roll the policy back."""

    def __init__(self, log: PermanentLog, keyring: Keyring) -> None:
        self.log, self._keyring = log, keyring
        self.clock: Callable[[], float] = time.monotonic
        self.records: list[PolicyRecord] = []
        self.applied: PolicyRecord | None = None
        self.unknown_key: UnknownKeyError | None = None  # of a policy that may be newer than `applied`
        self.on_complete: Callable[[], object] = lambda: None

    def read(self, record: bytes) -> None:
        try:
            found = PolicyRecord.model_validate_json(record)
            self._keyring.check(record.rstrip(), Purpose.POLICY)
        except ValidationError as error:
            raise TurnwatchError(describe_invalid(error)) from None
        except UnknownKeyError as error:
            self.unknown_key = error if found.author else self.unknown_key
            return
        except BadSealError as error:
            raise TurnwatchError(str(error)) from None
        if found.author is None:
            if not (self.applied or found in self.records):
                self.records.append(found)
        elif self.applied is None or found.at > self.applied.at:
            self.records.append(found)
            self.applied = found
        if found == self.applied:
            self.unknown_key = None

    def confirm(self, complete_at: float) -> None:
        self.on_complete()

    async def load(self) -> None:
        await self.log.load(self)

    def check_readable(self) -> None:
        if self.unknown_key:
            raise TurnwatchError(
                f"The newest policy in {self.log.where} is {self.unknown_key}. "
                "Add that secret to TURNWATCH_OTHER_SECRETS, or run `turnwatch policy apply` with this one."
            )

    async def apply(self, text: str, author: str, name: str = "The policy") -> Applied:
        """Refuses a bad policy. If it is in force already, that record is both halves of the answer."""
        if not text.strip():  # as a failed `history VERSION > FILE` leaves it
            raise TurnwatchError(f"{name} is empty. To apply the defaults, put a comment in it.")
        version = policy_from_toml(text, name).version
        await self.load()
        replaced = self.records[-1] if self.records else None
        if self.applied and self.applied.version == version and not self.unknown_key:
            return Applied(self.applied, self.applied)
        record = await self._append(text, version, author)
        await self.load()
        if self.applied != record:
            raise TurnwatchError("Someone else applied a policy at the same moment, and theirs is in force.")
        return Applied(record, replaced)

    async def choose(self, text: str | None, version: str, name: str) -> PolicyRecord | None:
        """For a starting process, given its file's text: the applied policy, or None to go by the file.

        An applied policy wins, or a restart would roll it back. A file that the deployment has never seen was
        edited by someone who expects it to count, and so it stops the start.
        """
        await self.load()
        self.check_readable()
        if text is None:
            return self.applied
        if self.applied is None:
            if not self.records or self.records[-1].version != version:
                await self._append(text, version, None)
        elif not any(each.version == version or each.text == text for each in self.records):
            raise TurnwatchError(
                f"{name} is new, and would be ignored: {self.applied.author} applied the policy "
                f"{self.applied.version}. Run `turnwatch policy apply` on the file to use it, "
                "or start without --policy and TURNWATCH_POLICY."
            )
        return self.applied

    async def _append(self, text: str, version: str, author: str | None) -> PolicyRecord:
        at = datetime.now(UTC)
        if self.applied:  # whose author's clock may have been ahead
            at = max(at, self.applied.at + timedelta(milliseconds=1))
        record = PolicyRecord(at=at, author=author, version=version, text=text)
        await self.log.append(self._keyring.seal(record.model_dump(), Purpose.POLICY).data)
        return record
