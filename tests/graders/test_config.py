import json

import pytest

from support.grading import grader
from vetoline.graders.base import Settings
from vetoline.graders.config import SettingError, convert, read_document
from vetoline.schemas.errors import UserError

VALUE = {"graders": [{"type": "length", "name": "дължина", "max": 8}]}
YAML = "graders:\n  - type: length\n    name: дължина\n    max: 8\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="graders.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_document(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["g.yaml", "g.JSON", "g.txt"])
@pytest.mark.parametrize("text", [YAML, YAML.replace("  ", "\t"), json.dumps(VALUE, indent="\t")])
def test_a_file_reads_the_same_however_it_was_saved(read, text, name, encoding):
    assert read(text.replace("\n", "\r\n"), name, encoding) == VALUE


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("reference: 8.50", "8.50"),
        ("reference: True", "True"),
        ("reference: 8", 8),
        ("a: 00420", "00420"),
        ("a: no", "no"),
        ("a: 2026-01-01 10:00:00", "2026-01-01 10:00:00"),
        ("a: {{ item.answer }}", "{{item.answer}}"),
        ("a: {<<: &b {x: 1}, y: *b}", {"x": 1, "y": {"x": 1}}),
    ],
)
def test_values_are_kept_as_typed(read, typed, value):
    assert list(read(typed).values()) == [value]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (BOMB, "g.yaml", "aliases"),
        ("a: &a [*a]", "g.yaml", "aliases"),
        ("[" * 5000, "g.json", "nested"),
        ("a: 1\na: 2", "g.yaml", "line 2.*duplicate"),
        ('{"a": 1, "a": 2}', "g.yaml", "twice"),
        ('{"a": [1 2]}', "g.json", "line 1, column 10"),
        ('// mine\n{"a": 1}', "g.json", "comment"),
        ('{"a": 1,\n}', "g.json", "comma"),
        ("```yaml\na: 1\n```", "g.yaml", "code fence"),
        ("a:\n  b: 1\n\tc: 2", "g.yaml", "spaces, not tabs"),
        (r'a: "\d"', "g.yaml", "single quotes"),
        ("a: {{item.a}} and more", "g.yaml", "Put quotes"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_file_is_refused_with_its_cause(read, text, name, message):
    with pytest.raises(UserError, match=message):
        read(text, name)


def test_an_unknown_encoding_is_not_guessed(read):
    with pytest.raises(UserError, match="line 2: not UTF-8"):
        read("a: 1\nb: café", encoding="cp1252")


def test_what_can_mean_only_one_thing_is_accepted():
    given = {"type": "x", "name": 8, "severity": "Critical", "slices": {"tier": 1}}
    assert convert(given, Settings) == Settings(
        type="x", name="8", severity="critical", slices={"tier": ["1"]}
    )
    with pytest.raises(SettingError, match='Did you mean "severity"'):
        convert({**given, "Severty": "info"}, Settings)


def test_an_unknown_key_is_placed_and_cured_inside_a_mapping_too():
    with pytest.raises(SettingError, match=r'^counts\.refund: "mx" .* Did you mean "max"'):
        grader("tool_calls", counts={"refund": {"mx": 1}})
