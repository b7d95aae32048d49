"""The faults. Each is called while `worker` has turns with the judge, and undoes its own damage."""

import random
from functools import partial

from tests.chaos import judge
from tests.chaos.rig import JUDGE_DEADLINE_S


def kill(rig, worker):
    rig.kill_worker(worker)
    rig.start_worker()


def kill_behind_slow_turns(rig, worker):
    """Later turns finish and offsets are committed while older ones are still with the judge."""
    rig.judge.trouble = judge.some_hang
    rig.load(worker)
    rig.wait(JUDGE_DEADLINE_S / 2)
    kill(rig, worker)
    rig.judge.trouble = None


def sigterm(rig, worker):
    rig.stop_worker(worker)
    rig.start_worker()


def pause(rig, worker, meanwhile=lambda rig, worker: None):
    """The worker wakes up holding verdicts for partitions that the other has taken over."""
    worker.pause()
    rig.workers.remove(worker)
    meanwhile(rig, worker)
    rig.wait_for_group()
    rig.wait(rig.random.uniform(0, 3))
    worker.resume()
    rig.workers.append(worker)


def third_worker(rig, worker):
    third = rig.start_worker()
    rig.wait_for_group()
    rig.wait(rig.random.uniform(0, 2))
    rig.stop_worker(third)


def kill_redis(rig, worker):
    rig.redis.kill()
    rig.wait(rig.random.uniform(0, 3))
    rig.redis.start()


def empty_redis(rig, worker):
    rig.deployment.redis.flushall()


def kill_during_rebuild(rig, worker):
    empty_redis(rig, worker)
    rig.wait_until(lambda: rig.deployment.redis.dbsize() > 20, "Redis to begin to fill")
    kill(rig, worker)


def roll_redis_back_a_moment(rig, worker):
    rig.snapshot_redis("recent")
    rig.load(worker)
    rig.roll_redis_back("recent")


def roll_redis_back_far(rig, worker):
    rig.roll_redis_back("old")


def kill_kafka(rig, worker):
    rig.kafka.kill()
    rig.kafka.start()


def judge_trouble(trouble, seconds, rig, worker):
    failures = rig.judge.failures
    rig.judge.trouble = trouble
    rig.wait_until(lambda: rig.judge.failures > failures, "a call to fail")
    rig.wait(seconds * rig.random.uniform(1, 1.5))
    rig.judge.trouble = None
    before = rig.judge.verdicts.copy()
    rig.wait_until(
        lambda: all(rig.judge.verdicts[each.name] > before[each.name] for each in rig.workers),
        "every worker to get a verdict again",
    )


FAULTS = {
    "kill": kill,
    "kill-behind-slow-turns": kill_behind_slow_turns,
    "kill-during-rebuild": kill_during_rebuild,
    "sigterm": sigterm,
    "pause": pause,
    "pause-and-empty-redis": partial(pause, meanwhile=empty_redis),
    "third-worker": third_worker,
    "kill-redis": kill_redis,
    "empty-redis": empty_redis,
    "roll-redis-back-a-moment": roll_redis_back_a_moment,
    "roll-redis-back-far": roll_redis_back_far,
    "kill-kafka": kill_kafka,
    "judge-500": partial(judge_trouble, judge.server_errors, 2),
    "judge-429": partial(judge_trouble, judge.rate_limits, 3),
    "judge-hangs": partial(judge_trouble, judge.hangs, JUDGE_DEADLINE_S + 1),
    "invalid-replies": partial(judge_trouble, judge.some_invalid, 1),
}


def schedule(seed, count, kinds):
    """Every kind comes once before any comes again."""
    dice, names = random.Random(f"faults {seed}"), []
    while len(names) < count:
        names += dice.sample(kinds, len(kinds))
    return names[:count]
