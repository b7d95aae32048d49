"""One act of damage to a folder gives one finding, of the right kind."""

import json
import shutil

import pytest

from stream_app.audit.keys import Keyring
from stream_app.pipeline.embedded.engine import Mode
from tests.audit.runs import Lines, check, found, writing


async def test_an_edit_is_found_at_its_line(folder):
    with Lines(folder) as lines:
        lines.edit("a", 2, b'"action":"human_review"', b'"action":"continue"')
    (finding,) = (await check(folder)).findings
    assert (finding.kind, finding.where) == ("edit", f"audit.jsonl line {lines.at('a', 2) + 1}")
    assert "session a" in finding.message


@pytest.mark.parametrize("seq", [1, 2, 4])
async def test_an_edited_checkpoint_is_only_an_edit(folder, seq):
    with Lines(folder) as lines:
        lines.edit(None, seq, b'"partitions":1', b'"partitions":2')
    assert await found(folder) == ["edit"]


async def test_an_edited_erasure_does_not_make_its_evidence_missing(folder):
    with Lines(folder) as lines:
        lines.edit("e", 3, b'"kind":"erase"', b'"kind":"turn"')
    assert await found(folder) == ["edit e"]


@pytest.mark.parametrize("line", [b"not json", b"{}", b"[1]", b'{"a":', b"\xff\x00", b"[" * 5000])
@pytest.mark.parametrize("index", [0, 5, 99])
async def test_a_line_that_is_no_record_is_an_edit(folder, line, index):
    with Lines(folder) as lines:
        lines.insert(index, line)
    assert await found(folder) == ["edit"]


async def test_a_record_overwritten_with_junk_is_an_edit_of_its_session(folder):
    with Lines(folder) as lines:
        lines[lines.at("b", 2)] = b"junk"
    assert await found(folder) == ["edit b"]


async def test_a_reformatted_file_is_one_edit(folder):
    with Lines(folder) as lines:
        lines[:] = [json.dumps(json.loads(line)).encode() for line in lines]
    assert await found(folder) == ["edit a b c d e f g h"]


@pytest.mark.parametrize(
    ("session_id", "seqs", "expected"),
    [
        ("a", [1], "gap a"),
        ("a", [2], "gap a"),
        ("a", [2, 3, 4], "gap a"),
        ("a", [5], "missing_tail a"),
        ("b", [2, 3, 4, 5], "missing_tail b"),
        ("e", [3], "missing_tail e"),
        ("d", [1], "missing_session d"),
        ("c", [1, 2, 3], "missing_session c"),
        (None, [1], "gap"),
        (None, [2], "gap"),
        (None, [2, 3], "gap"),
        (None, [4], "missing_log_tail"),
    ],
)
async def test_removed_records_are_told_apart(folder, session_id, seqs, expected):
    with Lines(folder) as lines:
        lines.remove_records(session_id, *seqs)
    assert await found(folder) == [expected]


async def test_separate_acts_get_separate_findings(folder):
    with Lines(folder) as lines:
        lines.remove_records("a", 2)
        lines.remove_records("d", 1)
        lines.edit("c", 2, b"refusal", b"deadline")
    assert sorted(await found(folder)) == ["edit c", "gap a", "missing_session d"]


async def test_removing_the_start_of_a_file_is_not_retention(folder):
    with Lines(folder) as lines:
        del lines[:12]
    (finding,) = (await check(folder)).findings
    assert finding.kind == "gap" and "start of the audit is missing" in finding.message


async def test_a_removed_stretch_is_one_gap(folder):
    with Lines(folder) as lines:
        del lines[6:16]
    assert await found(folder) == ["gap a b c e f g"]  # only the lost checkpoint named d


async def test_a_file_cut_at_any_point_has_a_missing_tail(folder):
    whole = (folder / "audit.jsonl").read_bytes()
    for size in range(0, len(whole) - 1, 397):
        (folder / "audit.jsonl").write_bytes(whole[:size])
        assert await found(folder) == ["missing_log_tail"], size


async def test_a_store_from_elsewhere_does_not_excuse_a_cut_tail(folder, tmp_path):
    async with writing(tmp_path / "live", Mode.LIVE):
        pass
    shutil.copy(tmp_path / "live" / "store.sqlite", folder)
    with Lines(folder) as lines:
        del lines[-3:]
    assert await found(folder) == ["missing_log_tail"]


async def test_cutting_back_to_an_earlier_closing_checkpoint_shows_in_the_evidence(folder):
    before = (folder / "audit.jsonl").read_bytes()
    async with writing(folder, Mode.AMEND_RUN) as writer:
        await writer.erase("a")
    (folder / "audit.jsonl").write_bytes(before)
    assert await found(folder) == ["missing_evidence a"]


async def test_a_live_folder_cut_before_its_bookmark_has_a_missing_tail(tmp_path):
    async with writing(tmp_path, Mode.LIVE) as writer:
        await writer.turns("aba")
    with Lines(tmp_path) as lines:
        del lines[2:]
    assert await found(tmp_path) == ["missing_log_tail"]


@pytest.mark.parametrize(("first", "second"), [(("a", 1), ("a", 2)), (("f", 1), ("g", 1))])
async def test_swapped_lines_are_reordered(folder, first, second):
    with Lines(folder) as lines:
        one, two = lines.at(*first), lines.at(*second)
        lines[one], lines[two] = lines[two], lines[one]
    assert [each.kind for each in (await check(folder)).findings] == ["reordered"]


async def test_a_second_record_with_the_same_seq_is_a_fork(folder, other_run):
    theirs = Lines(other_run)
    with Lines(folder) as lines:
        lines.insert(lines.at("a", 2) + 1, theirs[theirs.at("a", 2)])
    assert await found(folder) == ["fork a"]


@pytest.mark.parametrize("index", [3, 99])
async def test_a_session_of_another_run_is_a_fork(folder, other_run, index):
    with Lines(folder) as lines:
        lines[index:index] = [line for line in Lines(other_run) if json.loads(line)["session_id"] == "x"]
    assert await found(folder) == ["fork x"]


async def test_two_runs_joined_are_one_fork(folder, other_run):
    for topic in ("audit", "evidence"):
        with Lines(folder, topic) as lines:
            lines += Lines(other_run, topic)
    assert [each.kind for each in (await check(folder)).findings] == ["fork"]


async def test_a_record_under_another_secret_is_an_unknown_key(folder, tmp_path):
    async with writing(tmp_path / "forged", keyring=Keyring("a forger's secret")) as writer:
        await writer.turns("a")
    with Lines(folder) as lines:
        lines.insert(3, Lines(tmp_path / "forged")[1])
    assert await found(folder) == ["unknown_key"]


async def test_edited_evidence_is_an_edit(folder):
    with Lines(folder, "evidence") as lines:
        lines.edit("b", 2, b"words of b", b"other words")
    (finding,) = (await check(folder)).findings
    assert (finding.kind, finding.where) == ("edit", f"evidence.jsonl line {lines.at('b', 2) + 1}")


async def test_removed_evidence_is_missing(folder):
    with Lines(folder, "evidence") as lines:
        lines.remove_records("a", 1)
    assert await found(folder) == ["missing_evidence a"]


async def test_a_deleted_evidence_file_is_one_finding(folder):
    (folder / "evidence.jsonl").unlink()
    assert await found(folder) == ["missing_evidence a b c d e f g h"]


async def test_a_stub_without_an_erasure_is_missing_evidence(folder):
    with Lines(folder, "evidence") as lines:
        lines[lines.at("a", 1)] = lines[lines.at("e", 1)].replace(b'"session_id":"e"', b'"session_id":"a"')
    assert await found(folder) == ["missing_evidence a"]


async def test_signed_evidence_of_another_run_does_not_pass(folder, other_run):
    theirs = Lines(other_run, "evidence")
    with Lines(folder, "evidence") as lines:
        lines[lines.at("a", 2)] = theirs[theirs.at("a", 2)]
    assert await found(folder) == ["fork a"]
