"""`turnwatch label`."""

from stream_app.cli.audit_source import keyring_for
from stream_app.cli.login import login_name
from stream_app.cli.process import run
from stream_app.cli.source import source_folder
from stream_app.cli.source_hub import check_ids, open_hub
from stream_app.cli.terminal import complain, out, print_json, printable
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import Hindsight, Label, SessionKey
from stream_app.model.settings import load_settings
from stream_app.pipeline.labelling import record_label

_WAIT_S = 60


def label(
    session_id: str, label: Label, tenant: str | None, by: str | None, source: str | None, as_json: bool
) -> int:
    key, hindsight = SessionKey(tenant, session_id), Hindsight(label, by or login_name("--by"))
    check_ids([session_id], tenant, hindsight.reporter)
    settings = load_settings()
    folder = source_folder(source, settings)
    keyring = keyring_for(folder, settings)

    async def work() -> bool | None:
        async with open_hub(folder, settings, keyring) as hub:
            is_known = await hub.state(key) is not None
            return (await record_label(hub, keyring, key, hindsight, _WAIT_S))[1] if is_known else None

    # Outside the hub, which would otherwise leave a run's audit without its closing checkpoint.
    if (recorded := run(work(), settings)) is None:
        raise TurnwatchError(
            f"No such session: {session_id}. Does it need --tenant? One that has expired can be "
            "labelled in a file, with --labels."
        )
    if as_json:
        print_json(key._asdict() | vars(hindsight) | {"recorded": recorded})
    elif recorded:
        out.print(f"Recorded {printable(session_id)} as {label}.")
    if not recorded:
        complain("No worker has recorded the label yet. It stays queued.")
    return int(not recorded)
