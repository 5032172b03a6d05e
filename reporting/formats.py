"""Draws a document for a terminal, for a CI system and for a pull request."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from xml.etree import ElementTree

from .document import MARKS, Document, TextTable
from .terminal import STYLES, say, table
from .wording import printable

_TERMINAL_ROWS_MAX = 10
_MARKDOWN_ROWS_MAX = 50
# GitHub refuses a comment of more than 65,536 characters.
_MARKDOWN_CHARS_MAX = 60_000
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")
# What GitHub would make a mention, a reference, a link or an emoji of, even when escaped.
_LINKING = re.compile(r"(@|#|:|\bwww)(?=\S)", re.IGNORECASE)


def show(document: Document) -> None:
    say((document.headline, "bold"))
    for part in document.body:
        if isinstance(part, TextTable):
            table(part.headers, part.rows, title=part.title)
        else:
            say(*part)
    for one in document.tables:
        if one.rows and not one.detail:
            rows, rest = one.first(len(one.rows) if one.whole else _TERMINAL_ROWS_MAX)
            table(one.headers, rows, title=one.title)
            if rest:
                say((rest, "dim"))
    if document.notes:
        say("\n", "\n".join(document.notes))
    if document.checks:
        say()
    for check in document.checks:
        detail = f": {check.detail}" if check.detail else ""
        say((MARKS[check.result], STYLES[check.result]), f"  {check.name}{detail}")


def junit(document: Document) -> str:
    """An unchecked condition is an error, so that no CI system shows it as green."""
    name = f"vetoline {document.command}"
    results = [check.result for check in document.checks]
    counts = {
        "tests": str(len(results)),
        "failures": str(results.count("fail")),
        "errors": str(results.count("incomplete")),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name)
    for check in document.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=_xml(check.name))
        if check.result != "pass":
            tag = "failure" if check.result == "fail" else "error"
            ElementTree.SubElement(case, tag, message=_xml(check.detail)).text = _xml(check.detail)
    said = "\n".join([document.headline, *document.notes])
    ElementTree.SubElement(suite, "system-out").text = _xml(said)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"


def markdown(document: Document) -> str:
    kept, size = [], 0
    for block in _blocks(document):
        if (size := size + len(block)) > _MARKDOWN_CHARS_MAX:
            kept.append("The rest is too long for a comment; --html and --json have it.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _blocks(document: Document) -> Iterator[str]:
    yield f"## vetoline {document.command}" + (
        f": {MARKS[document.result]}" if document.checks else ""
    )
    yield f"**{_escaped(document.headline)}**"
    rows = [[MARKS[check.result], check.name, check.detail] for check in document.checks]
    checks = TextTable("Checks", ["Result", "Check", "Detail"], rows)
    for one in (checks, *document.tables):
        if one.rows and not one.detail:
            yield f"### {_escaped(one.title)}\n\n{_grid(one)}"
    if document.notes:
        yield "\n".join(f"- {_escaped(note)}" for note in document.notes)
    for one in document.tables:
        if one.rows and one.detail:
            yield f"<details><summary>{escape(one.title)}</summary>\n\n{_grid(one)}\n\n</details>"


def _grid(one: TextTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_escaped, cells))} |"

    rows, rest = one.first(_MARKDOWN_ROWS_MAX)
    rule = "".join("| --: " if header.startswith(">") else "| --- " for header in one.headers)
    lines = [line([header.lstrip(">") for header in one.headers]), f"{rule}|", *map(line, rows)]
    return "\n".join([*lines, *(["", rest] if rest else [])])


def _escaped(text: str) -> str:
    unlinked = _LINKING.sub("\\1\u2060", " ".join(text.split()))
    return escape(_MARKUP.sub(r"\\\g<0>", printable(unlinked)), quote=False)


def _xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
