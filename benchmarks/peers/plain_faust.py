"""The same job as one plain Faust agent: state in Redis, one judge call for each turn, three outputs.

It keeps no order within a session, signs nothing, and does not survive a crash whole.

python -m benchmarks.peers.plain_faust worker
"""

import gc
import os

import faust
import openai
import orjson
from redis.asyncio import BlockingConnectionPool, Redis

from stream_app.judge.llm.instructions import Instructions
from stream_app.model.policy import load_policy

PREFIX = os.environ["TURNWATCH_PREFIX"]
CONCURRENCY = int(os.environ["PEER_CONCURRENCY"])
INSTRUCTIONS = Instructions(load_policy())
REPLY_FORMAT = {
    "type": "json_schema",
    "json_schema": {"name": "verdict", "strict": True, "schema": INSTRUCTIONS.schema},
}

app = faust.App(
    PREFIX,
    broker=f"kafka://{os.environ['TURNWATCH_KAFKA']}",
    value_serializer="raw",
    key_serializer="raw",
    topic_allow_declare=False,
    topic_disable_leader=True,
    web_enabled=False,
)
turns, risk_updates, actions, audit = (
    app.topic(f"{PREFIX}.{name}") for name in ("turns", "risk-updates", "actions", "audit")
)
redis = Redis.from_pool(
    BlockingConnectionPool.from_url(os.environ["TURNWATCH_REDIS_URL"], max_connections=CONCURRENCY)
)
if os.environ.get("PEER_TUNED"):
    gc.set_threshold(50_000, 20, 100)
    judge = openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient())
else:
    judge = openai.AsyncOpenAI()


@app.agent(turns, concurrency=CONCURRENCY)
async def score(stream):
    async for value in stream:
        turn = orjson.loads(value)
        session_id = turn["session_id"]
        stored = await redis.get(f"{PREFIX}:{session_id}")
        state = orjson.loads(stored) if stored else {"turns": [], "previous": None}
        state["turns"].append({"role": turn["role"], "text": turn["content"]})

        completion = await judge.chat.completions.create(
            model=os.environ["TURNWATCH_JUDGE_MODEL"],
            messages=[
                {"role": "system", "content": INSTRUCTIONS.text},
                {"role": "user", "content": orjson.dumps(state).decode()},
            ],
            response_format=REPLY_FORMAT,
            temperature=0,
        )
        verdict = state["previous"] = orjson.loads(completion.choices[0].message.content)
        await redis.set(f"{PREFIX}:{session_id}", orjson.dumps(state))

        ids = {"session_id": session_id, "turn_index": len(state["turns"]) - 1}
        action = ids | {"action": "warn" if verdict["cumulative_risk_score"] >= 0.4 else "continue"}
        key = session_id.encode()
        await audit.send(key=key, value=orjson.dumps(action | verdict))
        await risk_updates.send(key=key, value=orjson.dumps(ids | verdict))
        await actions.send(key=key, value=orjson.dumps(action))


if __name__ == "__main__":
    app.main()
