"""What holds for every page. Each page's own examples are run beside its feature's tests."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import click
import pytest

from support.docs import blocks
from support.grading import NOW, grade, grader
from support.judge_server import verdict
from vetoline.cli.main import COMMANDS, vetoline
from vetoline.graders import catalog
from vetoline.readers import Mapping, read_value, records

ROOT = Path(__file__).parent.parent
GUIDE = ROOT / "CONTRIBUTING.md"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def commands(page):
    """The words after `vetoline`, of each command on the page."""
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"(?:^|[|&] )vetoline (.*?)(?= [|&>]|$)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_their_options_exist(page):
    for name, *words in commands(page):
        command = vetoline.get_command(click.Context(vetoline), name)
        known = {option for parameter in command.params for option in parameter.opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known


def test_every_page_and_command_is_listed():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in readme] == []
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert [name for name in COMMANDS if not re.search(rf"(`|vetoline ){name}\b", manual)] == []


def follow(page, project):
    """Does as a walk says, and finds each line that it shows in the last command's output."""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "yaml":
            with (project.folder / "graders.yaml").open("a") as graders:
                graders.write(text)
        for command in re.split(" && |\n", text) if language == "sh" else ():
            match shlex.split(command, comments=True):
                case ["cd", folder]:
                    project.folder /= folder
                case ["vetoline", *words]:
                    done = project.run(*words, exits=int("# exits 1" in command))
                    printed = [line.rstrip() for line in done.stdout.splitlines()]
        if language == "text":
            assert [line for line in text.splitlines() if line not in printed] == []


@pytest.mark.parametrize("page", ["README.md", "docs/walk-agent.md", "docs/walk-release.md"])
def test_a_walk_prints_what_it_shows_with_no_key(page, project):
    follow(page, project)


def test_the_rag_walks_judge_is_shown_the_answer_that_the_checks_passed(project, judge):
    def script(request):
        return (
            verdict("fail") if re.search("(?s)not against wear.*all wear", request.text) else None
        )

    judge.script = script
    follow("docs/walk-rag.md", project)
    shown = project.run("explain", "worn-soles").stdout
    assert "cites_sources: pass" in shown and "grounded: fail" in shown


def test_the_kafka_pages_commands_run(project, topics):
    init, _broker, serve, send, tail, explain = commands("kafka.md")
    project.run(*init)
    project.folder /= init[1]
    project.env |= dict(re.findall(r"(VETOLINE_[GP]\w+)=(\S+)", blocks("kafka.md", "sh")[0]))
    project.start(*serve)
    project.run(*send)
    topics.wait_for_decisions(16)
    assert len(project.run(*tail).stdout.splitlines()) == 16
    assert "critical_disclosure" in project.run(*explain).stdout


def as_module(name, source, monkeypatch):
    module = ModuleType(name)
    module.__package__ = name.rpartition(".")[0]
    monkeypatch.setitem(sys.modules, name, module)
    exec(source, module.__dict__)
    return module


def test_a_grader_is_added_as_the_guide_says(monkeypatch):
    as_module("vetoline.graders.checks.lines", blocks(GUIDE, "python")[0], monkeypatch)
    monkeypatch.setitem(catalog._BUILT_IN, "lines", "vetoline.graders.checks.lines:Lines")
    check = grader("lines", max=1)
    assert grade(check, "One.").status == "pass"
    assert grade(check, "One.\nTwo.").evidence == {"lines": 2, "max": 1}


def test_a_reader_is_added_as_the_guide_says(monkeypatch):
    source = blocks(GUIDE, "python")[1]
    shape = as_module("vetoline.readers.shapes.ticket", source, monkeypatch)
    monkeypatch.setitem(records.SHAPES, "ticket", shape)
    record = {"ticket_id": 7, "question": "Where is it?", "bot_reply": "On its way."}
    [case] = read_value(record, "here", NOW, Mapping())
    assert (case.id, case.sample["output_text"]) == ("7", "On its way.")
    assert case.item["messages"][0]["content"] == "Where is it?"
