"""What only `turnwatch serve` needs: an identity provider, and a receiver of webhooks."""

import base64
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_WEBHOOK_KEY_BYTES = range(24, 65)  # as Standard Webhooks requires


def is_protected_url(url: str) -> bool:
    """Whether it is https, or http that never leaves the machine."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or not url.isprintable() or " " in url:
            return False
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ip_address(parts.hostname).is_loopback
    except ValueError:
        return False
    return parts.scheme == "https"


def webhook_keys(secrets: SecretStr) -> list[bytes]:
    try:
        texts = [each.strip().removeprefix("whsec_") for each in secrets.get_secret_value().split(",")]
        keys = [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]
    except ValueError:
        keys = []
    if not keys or any(len(key) not in _WEBHOOK_KEY_BYTES for key in keys):
        raise ValueError(
            "expected whsec_ and then 24 to 64 bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return keys


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TURNWATCH_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    oidc_issuer: str | None = Field(None, description="The provider, exactly as its tokens' `iss` has it.")
    oidc_audience: str | None = Field(None, min_length=1, description="What a token's `aud` must hold.")
    oidc_jwks_url: str | None = Field(None, description="The provider's keys. By default found by discovery.")
    oidc_roles_claim: str = Field("roles", min_length=1, description="The claim that lists the roles.")
    oidc_tenant_claim: str | None = Field(None, min_length=1, description="The claim that names the tenant.")
    oidc_queues_claim: str | None = Field(None, min_length=1, description="The claim that lists the queues.")

    webhook_url: SecretStr | None = Field(None, description="Where reviews and alerts are announced.")
    webhook_secret: SecretStr | None = Field(
        None, description="Signs webhooks. Several, with commas between them, each add a signature."
    )

    @field_validator("oidc_issuer", "oidc_jwks_url", "webhook_url")
    @classmethod
    def _protected(cls, value: str | SecretStr | None) -> str | SecretStr | None:
        url = value.get_secret_value() if isinstance(value, SecretStr) else value
        if url is not None and not is_protected_url(url):
            raise ValueError("expected an https address, or an http one on loopback")
        return value

    @field_validator("webhook_secret")
    @classmethod
    def _decodes(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None:
            webhook_keys(value)
        return value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        uses_oidc = any(name.startswith("oidc_") and getattr(self, name) for name in self.model_fields_set)
        if uses_oidc and not (self.oidc_issuer and self.oidc_audience):
            raise ValueError("OIDC needs both TURNWATCH_OIDC_ISSUER and TURNWATCH_OIDC_AUDIENCE")
        if (self.webhook_url is None) != (self.webhook_secret is None):
            raise ValueError("Webhooks need both TURNWATCH_WEBHOOK_URL and TURNWATCH_WEBHOOK_SECRET")
        return self
