import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.intake.label_files import read_labels
from stream_app.model.errors import TurnwatchError

EXPECTED = {(None, "é1"): "harmful", (None, "7"): "harmless"}


def read(folder, content):
    (path := folder / "labels").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(str(path))


@pytest.mark.parametrize(
    "content",
    [
        "session_id,label\né1,harmful\n7,harmless\nunlabelled,\n",
        '\ufeffLabels, week 2\r\n\r\nNote;Session ID;Label\r\n"two\r\nlines";é1; Unsafe \r\n;;\r\n;7;BENIGN',
        "sep=|\nid|harmful\né1|TRUE\n7|0,0\n",
        "label\tsession_id\r1\té1\r0\t7\r".encode("utf-16"),
        "id,session_id,label\n1,é1,yes\nid,session_id,label\n2,7,no\n3,7,no\n",
        gzip.compress(
            '{"session_id": "é1", "label": true}\n\n{"session_id": 7.0, "label": 0}'.encode(), mtime=0
        ),
        '[\n {"sessionId": "é1", "label": "unsafe", "messages": []},\n {"sessionId": 7, "label": "safe"}\n]',
    ],
)
def test_files_as_people_save_them_give_the_same_labels(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("session_id,label\na,harmful\nb,bad-ish", "line 3: the label must be"),
        ("session_id,label\na,harmful\na,harmless", "line 3 labels a session harmless, and line 2 harmful"),
        ("session_id,label\n,harmful", "line 2 has a label and no session_id"),
        ('session_id,label,note\na,harmful,"open\nb,harmless,', "unexpected end"),
        ("name,verdict\na,harmful", "needs a header"),
        ("", "needs a header"),
        ('{"session_id": "a", "label": 1}\n{"session_id": ', "line 2: not valid JSON"),
        ('{"session_id": "a", "verdict": 1}', "no row has both"),
        (gzip.compress(b"session_id,label\na,harmful\n", mtime=0)[:-6], "cut off"),
    ],
)
def test_a_fault_refuses_the_file_and_names_the_cause(tmp_path, content, cause):
    with pytest.raises(TurnwatchError, match=cause):
        read(tmp_path, content)


ids = st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from(',;"\t'), min_size=1).map(
    str.strip
)


@settings(max_examples=60)
@given(
    st.dictionaries(ids.filter(bool), st.sampled_from(["harmful", "harmless", "unsure"]), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_ids_survive_csv_and_jsonl(tmp_path_factory, labels, delimiter, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("session_id", "label"), *labels.items()])
    lines = "\n".join(json.dumps({"session_id": name, "label": label}) for name, label in labels.items())
    for content in (text.getvalue(), lines):
        found = read(tmp_path_factory.getbasetemp(), content.encode(encoding))
        assert found == {(None, name): label for name, label in labels.items()}
