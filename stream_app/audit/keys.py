"""Signs and checks JSON records.

A sealed record is the JSON object's own bytes with `key_id` and `mac` added as its last two members. The MAC
is HMAC-SHA256 over the bytes before them, so checking needs no canonical form.
"""

import hmac
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import orjson

_SEAL = re.compile(rb',"key_id":"([0-9a-f]{8})","mac":"([0-9a-f]{64})"\}')
_SEAL_BYTES = len(b',"key_id":"","mac":""}') + 8 + 64


class Purpose(StrEnum):
    """Each has its own derived key, so a record of one kind never passes as another."""

    AUDIT = "audit"
    EVIDENCE = "evidence"
    CONTROL = "control"
    TOKEN = "token"
    POLICY = "policy"


class Sealed(NamedTuple):
    data: bytes
    mac: str


class BadSealError(Exception):
    """The record has no seal, or was changed after it was sealed."""


class UnknownKeyError(BadSealError):
    def __init__(self, key_id: str) -> None:
        super().__init__(f"signed with key {key_id}, which is not among the secrets")
        self.key_id = key_id


class Keyring:
    def __init__(self, secret: str, other_secrets: Sequence[str] = ()) -> None:
        self.key_id = _key_id(secret)
        self._keys = {
            (_key_id(each), purpose): _derive(each, purpose)
            for each in (secret, *other_secrets)
            for purpose in Purpose
        }

    def key(self, key_id: str, purpose: Purpose) -> bytes | None:
        return self._keys.get((key_id, purpose))

    def seal(self, record: object, purpose: Purpose) -> Sealed:
        body = orjson.dumps(record)[:-1]
        mac = hmac.digest(self._keys[self.key_id, purpose], body, "sha256").hex()
        return Sealed(body + f',"key_id":"{self.key_id}","mac":"{mac}"}}'.encode(), mac)

    def check(self, data: bytes, purpose: Purpose) -> str:
        """Returns the record's MAC."""
        seal = _SEAL.fullmatch(data[-_SEAL_BYTES:])
        if not seal:
            raise BadSealError("not signed")
        key_id, mac = seal[1].decode(), seal[2].decode()
        key = self.key(key_id, purpose)
        if key is None:
            raise UnknownKeyError(key_id)
        if not hmac.compare_digest(mac, hmac.digest(key, data[:-_SEAL_BYTES], "sha256").hex()):
            raise BadSealError("its signature does not match")
        return mac


def _derive(secret: str, label: str) -> bytes:
    return hmac.digest(secret.encode(errors="surrogateescape"), f"turnwatch {label}".encode(), "sha256")


def _key_id(secret: str) -> str:
    return _derive(secret, "key id").hex()[:8]
