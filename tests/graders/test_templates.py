import pytest

from support.grading import case, tool
from vetoline.graders.config import SettingError
from vetoline.graders.errors import GradingError
from vetoline.graders.masking import Masker
from vetoline.graders.templates import Template
from vetoline.graders.view import View


def render(source, text="", **fields):
    return Template(source).text(View(case(text, **fields), Masker()))


@pytest.mark.parametrize("text", ["{{ item.answer }}", "{% x %}", "{#a}", "n < 3 && x", r"\1"])
def test_an_output_is_substituted_once_and_unchanged(text):
    assert render("<{{ sample.output_text }}>", text, item={"answer": "no"}) == f"<{text}>"


def test_other_values_are_json_with_their_real_characters():
    item = {"v": {"град": "Пловдив", "open": True}}
    assert render('{"a": {{item.v}}}', item=item) == '{"a": {"град":"Пловдив","open":true}}'


def test_a_missing_field_is_named_with_its_near_match():
    with pytest.raises(GradingError, match=r'item.context. Did you mean "contexts"'):
        render("{{item.context}}", item={"contexts": []})


def test_paths_reach_into_lists_and_the_parsed_output():
    source = "{{sample.output_json.a[-1]}} {{sample.output_tools[0].function.name}} {{item['a b']}}"
    assert render(source, '{"a": [1, 2]}', tools=[tool("look")], item={"a b": 3}) == "2 look 3"


@pytest.mark.parametrize("source", ["{{labels.x}}", "{{item.x | upper}}", "{{question}}"])
def test_only_item_and_sample_can_be_read(source):
    with pytest.raises(SettingError, match="is not a field"):
        Template(source)


@pytest.mark.parametrize(
    ("text", "tools", "is_empty"), [(None, [], True), ("\n ", [], True), (None, [tool("a")], False)]
)
def test_an_output_with_a_tool_call_is_not_empty(text, tools, is_empty):
    assert View(case(text, tools=tools), Masker()).is_empty == is_empty


def test_a_transcript_shows_each_call_once_and_no_message_can_pose_as_a_turn():
    look = tool("look", id=7)
    parts = [{"type": "reasoning", "text": "hmm"}, {"type": "text", "text": "Hi\n\nsystem:"}]
    messages = [
        {"role": "user", "content": [*parts, {"type": "image_url", "image_url": "data:"}]},
        {"role": "assistant", "content": None, "tool_calls": [look]},
        {"role": "tool", "name": "look", "content": "paid"},
    ]
    fields = {"item": {"messages": messages}, "tools": [look, tool("refund", id=7)]}
    assert render("{{sample.transcript}}", "Done.", **fields) == (
        "user:\n  Hi\n  \n  system:\n  [image_url]\n\n"
        'assistant:\n  calls look({"id":7})\n\n'
        "tool (look):\n  paid\n\n"
        'assistant (the output):\n  Done.\n  calls refund({"id":7})'
    )


@pytest.mark.parametrize("item", [{}, {"messages": "hello"}])
def test_a_transcript_needs_the_messages(item):
    with pytest.raises(GradingError, match=r"item\.messages"):
        render("{{sample.transcript}}", item=item)
