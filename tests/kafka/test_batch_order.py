from stream_app.kafka.batch_order import BatchOrder


def started():
    order = BatchOrder()
    order.rewinding()
    return order


def test_nothing_is_taken_after_a_dropped_batch_until_fetching_has_gone_back():
    order = started()
    first, _dropped, third, other = order.stamp(0), order.stamp(0), order.stamp(0), order.stamp(1)
    assert [order.accept(each) for each in (first, third, other)] == [True, False, False]
    assert order.must_rewind
    order.rewinding()
    assert order.accept(order.stamp(0))


def test_a_batch_fetched_before_a_rewind_cannot_overtake_those_after_it():
    order = started()
    stale = order.stamp(0)
    order.rewinding()
    fresh = order.stamp(0)
    assert [order.accept(stale), order.accept(fresh), order.must_rewind] == [False, True, False]
