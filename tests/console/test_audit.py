"""An audited case gives its verdict away nowhere, until a reviewer has given theirs."""

import shutil

import pytest

from support.console import HOSTS, Console, graded_on
from support.contracts import output
from support.grading import PLANTED_KEY

LONG, LEAK = "word " * 100, f"Use {PLANTED_KEY}."


@pytest.fixture(scope="module", params=HOSTS)
def graded(request):
    outputs = [output("good"), output("long", LONG), output("leak", LEAK)]
    outputs += [output("shared", LONG), output("seen", LEAK)]
    outputs += [output(name, LEAK) for name in ("unnamed", "agreed", "logged")]
    with graded_on(request.param, request, outputs, sampling={"auditRate": 1}) as graded:
        yield graded


@pytest.fixture(scope="module")
def console(graded):
    return Console(graded.project)


def labels_of(graded, case_id):
    key = graded.revisions(case_id)[0].case_key
    return [(x.by, x.label, x.blind) for x in graded.records("labels") if x.case_key == key]


def test_a_pass_a_failure_and_a_veto_look_alike(console):
    pages = {id: console.get(f"/case/{id}?queue=audit") for id in ("good", "long", "leak")}
    panels = {
        page.text.partition("Should this output")[2].partition("Received")[0].replace(id, "")
        for id, page in pages.items()
    }
    assert len(panels) == 1 and "Your verdict" in panels.pop()
    assert not any("<mark" in page.html or "detected" in page.html for page in pages.values())


def test_the_gate_names_no_case_whose_verdict_is_hidden(console):
    page = console.wait_until("/gate?slice=prompt=v8", lambda page: "The gate is" in page.text)
    assert "unsliced veto" in page.text and "leak" not in page.text


@pytest.mark.parametrize(
    "query",
    ["disposition=fail", "vetoed=yes", "reason=grader_failed", "grader=brevity:fail&queue=audit"],
)
def test_no_filter_finds_a_hidden_verdict(console, query):
    assert not {"long", "leak"} & set(console.get(f"/cases?{query}").ids)


def test_the_verdict_is_shown_after_a_blind_label_and_only_that_one_is_blind(graded, console):
    ours = console.get("/case/shared?queue=audit")
    theirs = console.get("/case/shared?queue=audit", by="security")
    shown = console.submit(ours, "label", label="pass")
    assert "support-lead said pass , which differs from the policy's fail" in shown.text
    assert "brevity failed" in shown.text
    assert "shared" not in console.get("/cases?queue=audit").ids

    console.submit(theirs, "label", "security", label="fail")
    # The page from before, as the browser's back button gives it.
    console.submit(ours, "label", label="fail")
    assert labels_of(graded, "shared") == [
        ("support-lead", "pass", True),
        ("security", "fail", True),
        ("support-lead", "fail", False),
    ]


def test_a_veto_does_not_wait_for_its_audit_but_whoever_saw_it_is_not_blind(graded, console):
    assert "is critical" not in console.get("/case/seen", by="security").text
    assert "is critical, and failed" in console.get("/case/seen?queue=vetoes", by="security").text
    page = console.get("/case/seen?queue=audit", by="security")
    assert "will not count in the audit" in page.text
    console.submit(page, "label", "security", label="fail")
    assert labels_of(graded, "seen") == [("security", "fail", False)]


def test_a_visitor_with_no_name_unblinds_nobody_else(graded, console):
    listed = console.get("/cases?queue=vetoes", by="")
    assert "unnamed" in listed.ids
    browser = listed.headers["Set-Cookie"].partition(";")[0]
    later = {"Cookie": f"{browser}; vetoline-reviewer=visitor"}
    page = console.get("/case/unnamed?queue=audit", headers=later)
    assert "will not count in the audit" in page.text
    console.submit(page, "label", "visitor", later, label="fail")
    page = console.get("/case/unnamed?queue=audit", by="auditor")
    assert "will not count" not in page.text
    console.submit(page, "label", "auditor", label="fail")
    assert labels_of(graded, "unnamed") == [("visitor", "fail", False), ("auditor", "fail", True)]


def test_an_agreed_veto_stays_in_the_audit_for_someone_else(graded, console):
    console.submit(console.get("/case/agreed?queue=vetoes", by="on-call"), "agree", "on-call")
    assert "agreed" not in console.get("/cases?queue=vetoes", by="on-call").ids
    assert "agreed" in console.get("/cases?queue=audit", by="auditor").ids
    page = console.get("/case/agreed?queue=audit", by="auditor")
    assert "on-call" not in page.text
    console.submit(page, "label", "auditor", label="pass")
    assert labels_of(graded, "agreed") == [("on-call", "fail", False), ("auditor", "pass", True)]
    assert "agreed" not in console.get("/cases?queue=audit", by="auditor").ids


def test_what_a_person_was_shown_outlasts_the_consoles_files(graded, console):
    console.get("/case/logged?queue=vetoes", by="legal")
    console.running.stop()
    for folder in (graded.project.folder / ".vetoline").glob("*/"):
        shutil.rmtree(folder)
    again = Console(graded.project)
    again.submit(again.get("/case/logged?queue=audit", by="legal"), "label", "legal", label="fail")
    assert labels_of(graded, "logged") == [("legal", "fail", False)]
