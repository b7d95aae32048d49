"""Who is calling: bearer tokens of our own, or an OIDC provider's."""

from stream_app.web.auth.authenticator import Authenticator
from stream_app.web.auth.caller import AuthError, Caller, Role

__all__ = ["AuthError", "Authenticator", "Caller", "Role"]
