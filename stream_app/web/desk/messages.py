"""How a server and its desk talk. Both ends are this program, over a private pipe."""

import asyncio
import pickle
from typing import Any

_SIZE_BYTES = 4


def encode(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(_SIZE_BYTES) + data


async def receive(pipe: asyncio.StreamReader) -> Any:
    """Raises IncompleteReadError once the other end has gone."""
    size = int.from_bytes(await pipe.readexactly(_SIZE_BYTES))
    return pickle.loads(await pipe.readexactly(size))
