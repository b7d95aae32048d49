"""A policy engine that prints what it would enforce, one JSON object a line. docs/client.md runs it."""

import asyncio
import json
from contextlib import suppress

from stream_app.client.kafka import Update, follow_actions
from stream_app.kafka.connection import Cluster
from stream_app.model.settings import load_settings


def enforce(update: Update) -> None:
    def do(**what: object) -> None:
        whose = {"tenant": update.tenant, "session_id": update.session_id, "seq": update.seq}
        print(json.dumps(whose | what), flush=True)

    if (standing := update.standing) is not None:
        do(action=standing.action, chat="stopped" if standing.held else "open", say=standing.user_message)
    if update.ruling:
        do(input_id=update.input_id, allowed=update.ruling.allowed)
    for review in update.reviews:
        do(review=review.id, status=review.status)


if __name__ == "__main__":
    settings = load_settings()  # the TURNWATCH_KAFKA variables of a worker, with SASL and TLS
    connection = Cluster.of(settings).client_options
    group_id = f"{settings.prefix}.policy-engine"
    with suppress(KeyboardInterrupt):
        asyncio.run(follow_actions(enforce, group_id=group_id, prefix=settings.prefix, **connection))
