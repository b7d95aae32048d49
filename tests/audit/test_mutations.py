"""Any single change to a finished audit gives exactly one finding."""

import asyncio
import shutil

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.audit.runs import Lines, check, found


@pytest.fixture(scope="module")
def scratch(original, tmp_path_factory):
    return shutil.copytree(original, tmp_path_factory.mktemp("mutated") / "out")


def records(data):
    return [line.strip() for line in data.split(b"\n") if line.strip()]


def kinds_with(scratch, data):
    (scratch / "audit.jsonl").write_bytes(data)
    return [finding.kind for finding in asyncio.run(check(scratch)).findings]


def kinds_of_lines(scratch, lines):
    return kinds_with(scratch, b"\n".join(lines) + b"\n")


async def test_the_untouched_audit_has_no_finding(original):
    assert await found(original) == []


@settings(max_examples=400)
@given(data=st.data(), removed=st.integers(0, 1), added=st.binary(max_size=1) | st.just(b"\n"))
def test_any_changed_byte_is_one_finding(original, scratch, data, removed, added):
    whole = (original / "audit.jsonl").read_bytes()
    # Counted from a line's end, where the seal is, because small numbers are drawn most often.
    ends = [index for index, byte in enumerate(whole) if byte == ord("\n")]
    at = max(0, data.draw(st.sampled_from(ends)) - data.draw(st.integers(0, 2000)))
    changed = whole[:at] + added + whole[at + removed :]
    assume(records(changed) != records(whole))
    (kind,) = kinds_with(scratch, changed)
    assert kind in ("edit", "unknown_key") or (kind == "missing_log_tail" and at > ends[-2])


def test_any_removed_line_is_one_finding(original, scratch):
    lines = Lines(original)
    for index in range(len(lines)):
        (kind,) = kinds_of_lines(scratch, lines[:index] + lines[index + 1 :])
        assert kind in ("gap", "missing_tail", "missing_session", "missing_log_tail")


def test_any_moved_line_is_one_finding(original, scratch):
    lines = Lines(original)
    for start in range(len(lines)):
        for end in set(range(len(lines))) - {start}:
            moved = list(lines)
            moved.insert(end, moved.pop(start))
            assert kinds_of_lines(scratch, moved) == ["reordered"], (start, end)


def test_any_line_spliced_in_from_another_run_is_one_fork(original, other_run, scratch):
    lines = Lines(original)
    for stranger in Lines(other_run):
        for index in range(len(lines) + 1):
            assert kinds_of_lines(scratch, [*lines[:index], stranger, *lines[index:]]) == ["fork"]


def test_any_line_replaced_from_another_run_is_reported(original, other_run, scratch):
    lines = Lines(original)
    for stranger in Lines(other_run):
        for index in range(len(lines)):
            assert kinds_of_lines(scratch, [*lines[:index], stranger, *lines[index + 1 :]])
