"""YAML 1.2 as JSON values, with text kept as it was typed."""

import re

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ..schemas.jsontext import Json, repaired

# With aliases written out. A few lines of them can stand for billions of values.
VALUES_MAX = 200_000
CHARS_MAX = 16 * 1024 * 1024

_TEXT = "tag:yaml.org,2002:str"
_QUOTE_TEMPLATES = 'Put quotes around text that starts with a "{{template}}"'


def parse_yaml(text: str) -> Json:
    """The document's value, or a `ValueError` that quotes none of it: it may hold a credential."""
    # YAML forbids indenting with tabs, but where nothing else indents their meaning is plain.
    if "\t" in text and not re.search(r"(?m)^ +[^\s#]", text):
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _keep_as_typed(root)
        value = yaml.constructor.construct_document(root)
        return repaired(msgspec.to_builtins(value, str_keys=True))
    except MarkedYAMLError as error:
        raise ValueError(_explained(error, text)) from None
    except (YAMLError, TypeError):
        raise ValueError(f"not valid YAML. Save it as UTF-8. {_QUOTE_TEMPLATES}") from None


def _keep_as_typed(root: Node) -> None:
    """Visit each value as often as aliases repeat it, and so refuse a document that explodes."""
    waiting, values, chars = [root], 1, 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, ScalarNode):
            chars += len(node.value)
            if str(node.tag).endswith(":timestamp") or re.fullmatch(r"0\d+", node.value):
                node.tag = _TEXT
            inner = []
        elif isinstance(node, MappingNode):
            node.value = [(key, _value_as_typed(key, value)) for key, value in node.value]
            inner = [part for pair in node.value for part in pair]
        else:
            inner = node.value = [_template(entry) or entry for entry in node.value]
        values += len(inner)
        if values > VALUES_MAX or chars > CHARS_MAX:
            raise ValueError(
                f"with its aliases written out it passes the limit of {VALUES_MAX:,} values "
                "or 16 MiB. Use fewer aliases"
            )
        waiting += inner


def _value_as_typed(key: Node, value: Node) -> Node:
    # A reference is compared as text, in which 8.50 is not 8.5 and True is not true.
    if key.value == "reference" and isinstance(value, ScalarNode):
        spelling_matters = not re.fullmatch(r"-?\d+|true|false|null|", value.value)
        return ScalarNode(_TEXT, value.value) if spelling_matters else value
    return _template(value) or value


def _template(node: Node) -> Node | None:
    """Without quotes, YAML takes `{{item.x}}` for a mapping whose key is a mapping."""
    for _ in range(2):
        if not (isinstance(node, MappingNode) and node.flow_style and len(node.value) == 1):
            return None
        node, value = node.value[0]
        if value.value != "":
            return None
    return ScalarNode(_TEXT, f"{{{{{node.value}}}}}") if isinstance(node, ScalarNode) else None


def _explained(error: MarkedYAMLError, text: str) -> str:
    problem = f"not valid YAML: {str(error.problem).partition(' with value')[0]}"
    mark = error.problem_mark
    if mark is None:
        return problem
    line = "".join(text.split("\n")[mark.line : mark.line + 1])
    if "\t" in line:
        problem += ". Use spaces, not tabs"
    elif line.startswith("```"):
        problem += ". Remove the Markdown code fence"
    elif "\u00a0" in text:
        problem += ". The file has no-break spaces; use plain ones"
    elif "escape" in problem:
        problem += ". Put single quotes around text with backslashes"
    elif "{{" in line:
        problem += f". {_QUOTE_TEMPLATES}"
    return f"line {mark.line + 1}, column {mark.column + 1}: {problem}"
