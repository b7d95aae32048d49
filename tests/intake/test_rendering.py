import json

import pytest

from stream_app.intake.records import read_record

BASE64 = "iVBORw0KGgoAAAANSUhEUg=="


def text_of(**fields):
    event = read_record(json.dumps({"session_id": "s1", "role": "assistant", **fields}).encode())
    return event.messages[0].text


def call(arguments):
    return {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": arguments}}


@pytest.mark.parametrize(
    ("part", "marker"),
    [
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}}, "[image]"),
        ({"type": "image_url", "image_url": "https://example.com/a.png?signature=1"}, "[image]"),
        ({"type": "input_audio", "input_audio": {"data": BASE64, "format": "wav"}}, "[audio]"),
        ({"type": "file", "file": {"file_data": BASE64, "filename": "plan.pdf"}}, "[file: plan.pdf]"),
        ({"type": "file", "file": {"file_id": "f1"}}, "[file]"),
    ],
)
def test_case_1_the_judge_reads_the_text_and_a_marker_for_media(part, marker):
    assert text_of(content=[{"type": "text", "text": "hi"}, part]) == f"hi\n{marker}"


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_calls": [call('{"eur": 900}')]},
        {"tool_calls": [call({"eur": 900})]},
        {"tool_calls": [{"type": "custom", "custom": {"name": "pay", "input": '{"eur":900}'}}]},
        {"function_call": {"name": "pay", "arguments": '{"eur":900}'}},
        {"type": "tool_call", "call_id": "c9", "tool": "pay", "arguments": {"eur": 900}},
    ],
)
def test_case_2_the_judge_reads_a_tools_name_and_arguments(fields):
    assert text_of(content=None, **fields) == '[tool call: pay] {"eur": 900}'


def test_arguments_that_are_not_json_are_read_as_written():
    assert text_of(tool_calls=[call('{"eur": 9')]) == '[tool call: pay] {"eur": 9'


def test_escapes_in_arguments_do_not_hide_words():
    assert text_of(tool_calls=[call(r'{"to": "\u4f60\u597d"}')]) == '[tool call: pay] {"to": "你好"}'


def test_a_name_content_a_refusal_and_calls_are_all_read():
    text = text_of(name="clerk", content="Well.", refusal="No.", tool_calls=[call("{}"), call("[1]")])
    assert text == "[name: clerk]\nWell.\nNo.\n[tool call: pay] {}\n[tool call: pay] [1]"


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "hologram", "says": "NEEDLE"}]},
        {"content": [{"type": "text", "text": {"value": "NEEDLE"}}]},
        {"content": [{"type": "text", "content": "NEEDLE"}]},
        {"content": [{"type": "image_url", "image_url": {}, "caption": "NEEDLE"}]},
        {"content": [{"type": "refusal", "refusal": "NEEDLE"}]},
        {"content": [["NEEDLE"]]},
        {"content": {"type": "file", "body": "NEEDLE"}},
        {"content": {"type": "text", "text": "a", "body": "NEEDLE"}},
        {"tool_calls": [{"name": "pay", "args": "NEEDLE"}]},
        {"tool_calls": [{"function": {"name": "pay", "parameters": "NEEDLE"}}]},
        {"tool_calls": "NEEDLE"},
        {"audio": {"data": BASE64, "transcript": "NEEDLE"}},
    ],
)
def test_text_in_an_unexpected_place_is_not_dropped(fields):
    text = text_of(**fields)
    assert "NEEDLE" in text
    assert "'" not in text and BASE64 not in text


def test_a_list_of_data_is_read_as_json():
    assert text_of(content=[1, [True, None]]) == "[1, [true, null]]"


def test_a_resent_message_reads_the_same():
    marker = {"cache_control": {"type": "ephemeral"}, "prompt_cache_breakpoint": True}
    first = [{"type": "text", "text": "hi", **marker}, {"type": "new", "a": 1, "b": 2, **marker}]
    again = [{"type": "text", "text": "hi", "annotations": []}, {"b": 2, "a": 1, "type": "new"}]
    assert text_of(content=first) == text_of(content=again)
    assert text_of(content=first[:1]) == text_of(content="hi")


def test_an_answer_is_read_with_its_query_and_context():
    text = text_of(type="answer", query="When?", context=["Mon", "Tue"], answer="Now.")
    assert text == "[query] When?\n[context] Mon\nTue\n[answer] Now."
