"""`turnwatch token` and `turnwatch revoke`."""

import re
import time
from datetime import UTC, datetime

from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.background import permanent_log
from stream_app.cli.durations import duration_s
from stream_app.cli.process import run
from stream_app.cli.terminal import out, print_json
from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import DAY_S, load_settings
from stream_app.pipeline.revocations import Revocation
from stream_app.web.auth.authenticator import TOKEN_CHARS
from stream_app.web.auth.caller import NAME_RULE, Caller, Role, is_name
from stream_app.web.auth.tokens import issue

_LONGEST_DAYS = 3650
_A_TOKEN = re.compile(r"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+")


def token(
    name: str, roles: list[str], tenant: str | None, queues: list[str] | None, expires: str, as_json: bool
) -> None:
    _check_names(("NAME", name), ("--tenant", tenant), *(("--queue", queue) for queue in queues or ()))
    caller = Caller(name, _roles(roles), tenant, frozenset(queues) if queues else None)
    lifetime_s, settings = _seconds(expires), load_settings()
    keyring = shared_keyring(settings) if settings.kafka else local_keyring(settings)
    bearer, credential = issue(keyring, caller, lifetime_s)
    if len(bearer) > TOKEN_CHARS:
        raise TurnwatchError("That is too many queues for one token.")
    if not as_json:
        print(bearer)
        return
    print_json(
        {
            "token": bearer,
            "id": credential.token_id,
            "name": name,
            "roles": sorted(caller.roles),
            "tenant": tenant,
            "queues": caller.queues and sorted(caller.queues),
            "expires_at": datetime.fromtimestamp(credential.expires_at, UTC),
        }
    )


def revoke(name: str | None, tenant: str | None, token_id: str | None, as_json: bool) -> None:
    if (name is None) == (token_id is None):
        raise TurnwatchError("Give either a NAME or --id.")
    if token_id is not None and tenant is not None:
        raise TurnwatchError("--tenant goes with a NAME, not with --id.")
    if _A_TOKEN.fullmatch(name or token_id or ""):
        raise TurnwatchError("That is a token. Give its name (the sub claim), or --id with its jti claim.")
    _check_names(("NAME", name), ("--tenant", tenant), ("--id", token_id))
    settings = load_settings()
    log = permanent_log(settings, "revocations")
    revocation = Revocation(at=datetime.now(UTC), name=name, tenant=tenant, token_id=token_id)
    run(log.append(revocation.encode()), settings)
    if name is not None:
        # A provider dates its tokens in whole seconds, so one from later in this second would be ended too.
        time.sleep(max(0, int(revocation.at.timestamp()) + 1 - time.time()))
    if as_json:
        print_json(revocation.model_dump(exclude={"schema_version"}) | {"recorded_in": log.where})
        return
    scope = f"for the tenant {tenant}" if tenant else "for any tenant"
    ended = f"the token {token_id}" if token_id else f"every token issued to {name} until now, {scope}"
    out.print(f"Revoked {ended}. Recorded in {log.where}.", soft_wrap=True)


def _check_names(*given: tuple[str, str | None]) -> None:
    for option, value in given:
        if value is not None and not is_name(value):
            raise TurnwatchError(f"{option} must be {NAME_RULE}.")


def _roles(names: list[str]) -> frozenset[Role]:
    try:
        return frozenset(Role(name.lower()) for name in names)
    except ValueError:
        raise TurnwatchError(f"--role must be one of {', '.join(Role)}.") from None


def _seconds(duration: str) -> int:
    seconds = duration_s(duration)
    if not 0 < seconds <= _LONGEST_DAYS * DAY_S:
        raise TurnwatchError(
            f"--expires must be a time such as 90s, 15m, 12h or 30d, up to {_LONGEST_DAYS}d."
        )
    return seconds
