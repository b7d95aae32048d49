"""Every way of not being allowed. None of them holds the token, or the HTTP library's own exception."""

from typing import Any

from stream_app.client.results import Action


class GateError(Exception):
    """Do not proceed. `user_message` is for the end user, and `str(error)` is for your log."""

    user_message = "I can't do that just now. Please try again shortly."

    def __init__(self, cause: str, action: Action | None = None, user_message: str | None = None) -> None:
        super().__init__(cause)
        self.action = action
        self.user_message = user_message or self.user_message


class UndecidedError(GateError):
    """No decision arrived. The event may still be decided."""


class RefusedError(GateError):
    """The request itself is wrong, as with a bad token, field or address. Sending it again will not help."""


class DeniedError(GateError):
    """The tool did not run."""

    user_message = "I can't carry out that action."


class ApprovalPendingError(DeniedError):
    """The review is still open. The same call, made again, goes on waiting for it."""

    user_message = "This action is waiting for a person's approval."


class ResultWithheldError(GateError):
    """The tool ran, but its outcome was not cleared. Keep `result` from the model, and do not call again."""

    user_message = "That action was started, but I can't show its result."
    result: Any = None
