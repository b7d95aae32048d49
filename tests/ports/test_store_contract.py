"""What the pipeline relies on in any store."""

import asyncio
from contextlib import closing

import pytest
from redis.asyncio import Redis

from stream_app.model.errors import OutOfStepError
from stream_app.model.events import SessionKey
from stream_app.store.port import (
    LOAD_BYTES,
    MOST_STRIKES,
    Actor,
    Change,
    Claim,
    Schedule,
    Shelf,
    Stored,
    StrikeChange,
    TextChange,
)
from stream_app.store.redis import RedisStore
from stream_app.store.sqlite import SqliteStore

A, B, C = (SessionKey(None, name) for name in "abc")
HOUR_MS = 3_600_000


@pytest.fixture(params=["sqlite", "redis"])
def redis_if_used(request):
    return request.getfixturevalue("redis_url") if request.param == "redis" else None


@pytest.fixture
async def two_handles(redis_if_used, prefix, tmp_path):
    """On one partition, as two processes would hold it."""
    if redis_if_used:
        async with Redis.from_url(redis_if_used, protocol=2) as client:
            yield RedisStore(client, prefix, 0), RedisStore(client, prefix, 0)
    else:
        with closing(SqliteStore(tmp_path / "db")) as first, closing(SqliteStore(tmp_path / "db")) as second:
            yield first, second


@pytest.fixture
async def store(two_handles):
    assert await two_handles[0].claim() == Claim(None, None)
    return two_handles[0]


@pytest.fixture
def successor(two_handles):
    return two_handles[1]


def change(key, seq, **fields):
    return Change(
        key,
        seq,
        b"control %d" % seq,
        {f"note {seq}": "", "last": str(seq)},
        **{"text": b"text %d" % seq} | fields,
    )


async def apply(store, *changes):
    await store.apply(changes, clear_pending=False)


async def load(store, key):
    (found,) = await store.load([key])
    return found


def stored(seq, notes, texts):
    noted = {f"note {each}": "" for each in notes} | {"last": str(seq)}
    return Stored(b"control %d" % seq, noted, {each: b"text %d" % each for each in texts})


async def test_a_session_has_its_last_control_record_every_note_and_its_texts_in_order(store):
    await apply(store, change(A, 9), change(A, 10, text=b""))
    await apply(store, change(A, 100))
    expected = stored(100, [10, 100, 9], [9, 100])
    assert await load(store, A) == expected


async def test_answers_line_up_with_the_keys_asked_for(store):
    await apply(store, change(A, 1), change(C, 2))
    assert await store.controls([C, B, A]) == [b"control 2", None, b"control 1"]
    assert [found and found.texts for found in await store.load([C, B, A])] == [
        {2: b"text 2"},
        None,
        {1: b"text 1"},
    ]
    assert (await store.load([]), await store.controls([])) == ([], [])


async def test_applying_a_batch_twice_is_the_same_as_once(store):
    batch = [change(A, 1, actor_id="ann"), change(A, 2, retry_at_ms=5, filings=(("s", "a"),))]
    await apply(store, *batch)
    once = await load(store, A)
    await apply(store, *batch)
    assert await load(store, A) == once
    assert await store.due(Schedule.RETRIES, 9, 9) == [(A, 5)]
    assert await store.shelves("", 9) == {"s": Shelf(1, ["a"])}
    assert await store.sessions_of(None, "ann") == [A]


async def test_odd_names_stay_apart_and_odd_text_stays_whole(store):
    pairs = [(None, "a:b"), ("a", "b"), ("null", "a:b"), ("a:", "b"), ("a", ":b"), (None, '{x}"\\/\0 語😀*')]
    keys = [SessionKey(*pair) for pair in pairs]
    texts = [repr(key).encode() + b'\0\n"\\/' for key in keys]
    filed = [((repr(key), repr(key)),) for key in keys]
    await apply(store, *(change(key, 1, text=texts[n], filings=filed[n]) for n, key in enumerate(keys)))
    assert [found.texts for found in await store.load(keys)] == [{1: text} for text in texts]
    assert await store.shelves("", 9) == {repr(key): Shelf(1, [repr(key)]) for key in keys}


async def test_dropping_text_keeps_the_notes_unless_they_are_dropped_too(store):
    await apply(store, change(A, 1), change(B, 1), change(A, 2, text=b"", drop_text=True))
    assert await load(store, A) == stored(2, [1, 2], [])
    await apply(store, change(A, 3), change(A, 4, drop_text=True, drop_notes=True))
    assert await load(store, A) == stored(4, [4], [4])
    assert (await load(store, B)).texts == {1: b"text 1"}


async def test_restored_text_takes_its_place_by_seq(store):
    await apply(store, change(A, 2))
    await store.restore_text([TextChange(A, 1, b"text 1", None), TextChange(A, 2, b"text 2", None)])
    assert list((await load(store, A)).texts.values()) == [b"text 1", b"text 2"]


async def test_timers_come_due_earliest_first_and_follow_the_last_change(store):
    at = 1_800_000_000_000
    await apply(store, *(change(key, 1, retry_at_ms=at + wait) for key, wait in ((A, 2), (B, 1), (C, 3))))
    assert await store.due(Schedule.RETRIES, at + 2, 9) == [(B, at + 1), (A, at + 2)]
    assert await store.due(Schedule.RETRIES, at + 9, 1) == [(B, at + 1)]
    await apply(store, change(B, 2), change(A, 2, retry_at_ms=at + 10))
    assert await store.due(Schedule.RETRIES, at + 9, 9) == [(C, at + 3)]


async def test_a_load_stops_after_the_session_that_makes_it_large(store):
    await apply(store, *(change(key, 1, text=b"x" * (LOAD_BYTES // 2 + 1)) for key in (A, B, C)))
    assert len(await store.load([A, B, C])) == 2


async def test_deadlines_have_a_schedule_of_their_own(store):
    await apply(store, change(A, 1, retry_at_ms=1), change(B, 1, deadline_ms=2))
    assert await store.due(Schedule.DEADLINES, 9, 1) == [(B, 2)]


async def test_a_server_reads_notes_and_pages_with_no_claim(store, successor):
    await apply(store, change(A, 9), change(A, 10))
    assert [await successor.note(A, name) for name in ("last", "note 9", "other")] == ["10", "", None]
    assert await successor.notes(A) == {"last": "10", "note 9": "", "note 10": ""}
    assert list(await successor.texts(A)) == [9, 10]
    assert (await successor.texts(A, 9), await successor.texts(A, 8)) == ({9: b"text 9"}, {})


async def test_shelves_are_counted_and_kept_in_order_until_a_session_files_something_else(store, successor):
    filed = {A: (("x", "3"), ("x語", "4")), B: (("x", "1"), ("y", "1")), C: (("x", "2"),)}
    await apply(store, *(change(key, 1, filings=filings) for key, filings in filed.items()))
    assert await successor.shelves("x", 2) == {"x": Shelf(3, ["1", "2"]), "x語": Shelf(1, ["4"])}
    await apply(store, change(B, 2), change(A, 2, filings=(("x", "0"),)))
    assert await successor.shelves("", 9) == {"x": Shelf(2, ["0", "2"])}
    assert (await successor.shelves("", 0), await successor.shelves("y", 9)) == ({"x": Shelf(2, [])}, {})


async def test_an_actor_is_found_in_every_session_that_named_them_within_a_tenant(store):
    elsewhere = SessionKey("acme", "a")
    await apply(store, *(change(key, 1, actor_id="ann") for key in (A, B, elsewhere)))
    await apply(store, change(B, 2, actor_id="bob"))
    assert sorted(await store.sessions_of(None, "ann")) == [A, B]
    assert (await store.sessions_of("acme", "ann"), await store.sessions_of("acme", "bob")) == (
        [elsewhere],
        [],
    )


async def test_text_and_sessions_expire_separately_unless_a_later_change_keeps_them(store):
    await apply(store, change(C, 1, keep_ms=300, keep_text_ms=300), change(C, 2))
    await apply(
        store, change(A, 1, keep_ms=HOUR_MS, keep_text_ms=1), change(B, 1, keep_ms=301, keep_text_ms=1)
    )
    async with asyncio.timeout(60):
        while await load(store, B):
            await asyncio.sleep(0.05)
    assert await load(store, A) == stored(1, [1], [])
    assert await load(store, C) == stored(2, [1, 2], [1, 2])
    await apply(store, change(B, 5))
    assert await load(store, B) == stored(5, [5], [5])


@pytest.mark.parametrize(("clear_pending", "pending"), [(False, b"batch\n\xff"), (True, None)])
async def test_the_next_owner_finds_the_bookmark_and_any_uncleared_batch(
    store, successor, clear_pending, pending
):
    await store.set_bookmark(b"bookmark")
    await store.reserve(b"batch\n\xff")
    await store.apply([change(A, 1)], clear_pending=clear_pending)
    assert (await successor.bookmark(), await successor.controls([A])) == (b"bookmark", [b"control 1"])
    assert await successor.claim() == Claim(b"bookmark", pending)


GUARDED = {
    "load": lambda store: store.load([A]),
    "due": lambda store: store.due(Schedule.RETRIES, 0, 1),
    "reserve": lambda store: store.reserve(b"late"),
    "apply": lambda store: store.apply([change(A, 2)], clear_pending=True),
    "restore_text": lambda store: store.restore_text([TextChange(A, 2, b"late", None)]),
    "set_bookmark": lambda store: store.set_bookmark(b"late"),
}


@pytest.mark.parametrize("operation", GUARDED)
async def test_a_replaced_owner_is_refused_and_changes_nothing(store, successor, operation):
    await apply(store, change(A, 1))
    await store.reserve(b"batch")
    await successor.claim()
    with pytest.raises(OutOfStepError):
        await GUARDED[operation](store)
    assert await store.claim() == Claim(None, b"batch")
    assert await load(store, A) == stored(1, [1], [1])


async def test_nobody_writes_without_a_claim(two_handles):
    with pytest.raises(OutOfStepError):
        await apply(two_handles[0], change(A, 1))


ANA, AT_MS = Actor(None, "ana"), 1_800_000_000_123


def strike(key, seq, at_ms=AT_MS, shadow=False, keep_ms=HOUR_MS):
    return change(key, seq, strike=StrikeChange("ana", at_ms, shadow, keep_ms))


async def test_strikes_are_kept_by_tenant_and_actor_and_outlast_their_sessions(store, successor):
    odd = SessionKey("acme", 'a/"é\n😀')
    await apply(store, strike(A, 1)._replace(keep_ms=1), strike(B, 1, AT_MS + 1, True), strike(odd, 1))
    await asyncio.sleep(0.01)
    assert await successor.strikes([ANA, Actor(None, "ben"), Actor("acme", "ana")]) == [
        [("b", AT_MS + 1, True), ("a", AT_MS, False)],
        [],
        [(odd.session_id, AT_MS, False)],
    ]
    assert await store.strikes([]) == []


async def test_a_removed_strike_comes_back_only_by_a_later_decision(store):
    await apply(store, strike(A, 1), strike(A, 1), strike(A, 2, None), strike(A, 1))
    assert await store.strikes([ANA]) == [[]]
    await apply(store, strike(A, 3), strike(A, 2, None))
    assert await store.strikes([ANA]) == [[("a", AT_MS, False)]]


async def test_an_actor_has_only_its_newest_strikes(store):
    await apply(store, *(strike(SessionKey(None, str(n)), 1, AT_MS + n * 7 % 50) for n in range(50)))
    (found,) = await store.strikes([ANA])
    assert [each.at_ms - AT_MS for each in found] == list(range(49, 49 - MOST_STRIKES, -1))


async def test_strikes_expire_and_a_short_one_does_not_shorten_a_long_one(store):
    other = SessionKey("acme", "a")
    await apply(store, strike(A, 1), strike(B, 1, keep_ms=1), strike(other, 1, keep_ms=1))
    await asyncio.sleep(0.02)
    kept, expired = await store.strikes([ANA, Actor("acme", "ana")])
    assert (("a", AT_MS, False) in kept, expired) == (True, [])
