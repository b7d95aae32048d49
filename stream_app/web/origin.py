"""Refuses a change that another site's page asks for.

Such a page has no token, since there is no cookie. This holds even where a proxy adds the token.
"""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_app.web.errors import problem_response

_READS = ("GET", "HEAD", "OPTIONS")


class SameOriginWrites:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["method"] not in _READS and _is_foreign(Headers(scope=scope)):
            app = problem_response(
                403, "foreign_origin", "A page of another site cannot change anything here."
            )
        await app(scope, receive, send)


def _is_foreign(headers: Headers) -> bool:
    # The browser's own word comes first, because a proxy can rewrite Host. Plain http does not get it.
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()
