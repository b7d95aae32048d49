"""A worker that dies just after one step of committing the session `victim`'s second decision.

python -m tests.support.crashing_worker STEP
"""

import os
import signal
import sys

from stream_app.cli.main import main
from stream_app.kafka.log import KafkaLog
from stream_app.store.redis import RedisStore

VICTIM = b'"session_id":"victim","seq":2,'


def published(topic):
    return lambda records: any(record.topic == topic and VICTIM in record.value for record in records)


# Each step, as the method that performs it and a test of that method's argument.
STEPS = {
    "reserve": (RedisStore, "reserve", lambda pending: VICTIM in pending),
    "evidence": (KafkaLog, "append", published("evidence")),
    "audit": (KafkaLog, "append", published("audit")),
    "outputs": (KafkaLog, "append", published("actions")),
    "apply": (
        RedisStore,
        "apply",
        lambda changes: any(c.key.session_id == "victim" and c.seq == 2 for c in changes),
    ),
}


def die_after(owner, name, matches):
    original = getattr(owner, name)

    async def then_die(self, argument, **options):
        await original(self, argument, **options)
        if matches(argument):
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, then_die)


if __name__ == "__main__":
    die_after(*STEPS[sys.argv[1]])
    sys.argv[1:] = ["worker"]
    main()
