"""What the audit's reader keeps stays bounded, and fair."""

from types import SimpleNamespace

from stream_app.analysis.decisions import Recorded
from stream_app.model.events import SessionKey
from stream_app.web.desk.kept import Samples


def session(tenant, number, at_ms=0, decisions=4):
    decision = SimpleNamespace(state=SimpleNamespace(updated_at_ms=at_ms))
    return [Recorded(SessionKey(tenant, str(number)), decision, b"", False, True, True)] * decisions


def test_a_busy_day_is_sampled_by_whole_sessions_and_a_quiet_tenant_keeps_all_of_its_own():
    samples = Samples()
    for number in range(20_000):
        samples.take(session("busy" if number % 100 else "quiet", number, at_ms=number), 0)
    whole, quiet = samples.by_scope[None], samples.by_scope["quiet"]
    assert sum(each.decisions for each in samples.by_scope.values()) <= 10_000
    assert (quiet.share, len(quiet.sessions)) == (1, 200)
    assert {len(decisions) for decisions in whole.sessions.values()} == {4}
    assert whole.decisions > 3500
    assert 18_000 < len(whole.sessions) / whole.share < 22_000
    samples.drop_before(10_000)
    assert (len(quiet.sessions), samples.are_sparse) == (100, False)
    samples.drop_before(19_900)
    assert samples.are_sparse


def test_what_came_before_the_period_takes_no_room_from_it_and_is_bounded():
    samples = Samples()
    for number in range(20_000):
        samples.take(session(None, number), 1)
    samples.take([*session(None, 0, at_ms=1), *session(None, 19_999, at_ms=1)], 1)
    whole = samples.by_scope[None]
    assert (whole.share, [len(each) for each in whole.sessions.values()]) == (1, [4, 8])
