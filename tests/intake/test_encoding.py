import json
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_app.intake.encoding import encode_event
from stream_app.intake.json_text import NestingError
from stream_app.intake.nesting import NestingGauge
from stream_app.intake.records import read_document, read_record
from stream_app.model import limits
from stream_app.model.events import CONTROL_KINDS
from stream_app.model.inbound import INBOUND_EXAMPLES

awkward_text = st.text('[]{}"\\ab', max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text, inner, max_size=3),
    max_leaves=8,
)
examples = [each for each in INBOUND_EXAMPLES if each.get("type") not in CONTROL_KINDS]


@given(st.sampled_from(examples), values.filter(lambda value: value is not None))
def test_an_encoded_event_reads_back_as_the_same_event(example, value):
    fields = dict.fromkeys(("content", "arguments", "resources", "context", "answer"), value)
    event = read_document(
        example | ({} if "messages" in example else fields) | {"tenant": "t", "turn_index": 3}
    )
    assert read_record(encode_event(event)) == event


@given(awkward_text, st.integers(1, 9), st.sampled_from([0, 1]))
def test_the_gauge_finds_the_depth_however_the_body_is_cut(text, chunk_bytes, over):
    value = text
    for level in range(limits.NESTING_LEVELS + over):
        value = [text, value] if level % 2 else {text: value}
    data, gauge = json.dumps(value).encode(), NestingGauge()

    with pytest.raises(NestingError) if over else nullcontext():
        for start in range(0, len(data), chunk_bytes):
            gauge.feed(data[start : start + chunk_bytes])
