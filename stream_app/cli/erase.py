"""`turnwatch erase`."""

from stream_app.cli.audit_source import keyring_for
from stream_app.cli.process import run
from stream_app.cli.source import source_folder
from stream_app.cli.source_hub import check_ids, open_hub
from stream_app.cli.terminal import complain, counted, out, print_json
from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import load_settings
from stream_app.pipeline.erasure import Erased, erase_text


def erase(
    session_ids: list[str],
    actor_id: str | None,
    tenant: str | None,
    source: str | None,
    wait_s: float,
    as_json: bool,
) -> int:
    if not session_ids and not actor_id:
        raise TurnwatchError("Name the sessions to erase, or an actor with --actor.")
    check_ids(session_ids, tenant, actor_id)
    settings = load_settings()
    folder = source_folder(source, settings)
    keyring = keyring_for(folder, settings)

    async def work() -> Erased:
        async with open_hub(folder, settings, keyring) as hub:
            return await erase_text(hub, keyring, tenant, session_ids, actor_id, wait_s)

    outcome = run(work(), settings)
    if as_json:
        print_json(outcome)
    else:
        out.print(f"Erased the text of {counted(len(outcome.erased), 'session')}.")
    problems = _problems(outcome)
    for problem in problems:
        complain(problem)
    return int(bool(problems))


def _problems(outcome: Erased) -> list[str]:
    problems = []
    if outcome.unknown:
        problems.append(f"No such session: {', '.join(outcome.unknown)}. Does it need --tenant?")
    if outcome.queued:
        problems.append(
            f"No worker has yet erased {counted(len(outcome.queued), 'session')}. The request stays queued."
        )
    if not outcome.caught_up:
        problems.append("Earlier turns are still waiting for a worker. Run this again once they are decided.")
    elif not (outcome.erased or problems):
        problems.append("That actor has no sessions. Does it need --tenant?")
    return problems
