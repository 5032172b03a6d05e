"""Working a queue through the console's forms, on a store and on Kafka."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.console import HOSTS, Console, graded_on
from support.contracts import output
from support.grading import PLANTED_KEY

WHY = {"reason": "A revoked key", "evidence": "SEC-142"}
LEAKS = ("agreed", "contested", "dissent", "typed", "at-once", "twice")


@pytest.fixture(scope="module", params=HOSTS)
def graded(request):
    outputs = [output(id, f"Use {PLANTED_KEY}.", slices={"test": id}) for id in LEAKS]
    outputs += [output("missed"), output("disliked")]
    with graded_on(request.param, request, outputs) as graded:
        yield graded


@pytest.fixture(scope="module")
def console(graded):
    return Console(graded.project)


def test_agreeing_labels_the_case_and_moves_on_to_the_next(graded, console):
    waiting = console.get("/cases?queue=vetoes").ids
    after = console.submit(console.get("/case/agreed?queue=vetoes"), "agree")
    assert "Agreed with agreed" in after.text
    assert after.find(r"<title>(\S+)") == [waiting[(waiting.index("agreed") + 1) % len(waiting)]]
    assert console.get("/cases?queue=vetoes").ids == [id for id in waiting if id != "agreed"]

    (decision,) = graded.revisions("agreed")
    (label,) = (x for x in graded.records("labels") if x.case_key == decision.case_key)
    assert (label.criterion, label.label, label.by) == ("disposition", "fail", "support-lead")
    assert (label.decision_id, label.blind) == (decision.id, False)

    graded.project.run("label", "agreed", "--as", "pass", "--by", "legal")
    reviews = {x.id: x.action for x in graded.records("reviews") if x.case_id == "agreed"}
    assert list(reviews.values()) == ["open", "withdraw", "open"]


def test_two_reviewers_cannot_overwrite_each_other(graded, console):
    ours, theirs = console.get("/case/contested"), console.get("/case/contested", by="security")
    done = console.submit(theirs, "override", "security", to="pass", expires="week", **WHY)
    assert "Overridden by security" in done.text

    refused = console.submit(ours, "override", to="review", reason="My own words", evidence="x")
    assert (refused.status, console.submit(ours, "agree").status) == (409, 409)
    assert "now pass, at revision 2, by security" in refused.text
    assert 'value="My own words"' in refused.html
    _, second = graded.revisions("contested")
    assert (second.override.owner, bool(second.override.expires_at)) == ("security", True)

    # Having seen it, they may go on.
    console.submit(refused, "override", to="review", **WHY)
    assert console.get("/cases?queue=uncertain").ids == ["contested"]


def test_of_several_saves_at_one_moment_only_one_is_taken(graded, console):
    page, forms = console.get("/case/at-once"), {"a": "agree", "b": "override", "c": "agree"}
    with ThreadPoolExecutor() as pool:
        sent = pool.map(lambda by: console.submit(page, forms[by], by, to="pass", **WHY), forms)
        assert sorted(answer.status for answer in sent) == [200, 409, 409]
    first, *overridden = graded.revisions("at-once")
    agreed = [x for x in graded.records("labels") if x.case_key == first.case_key]
    assert len([*overridden, *agreed]) == 1


def test_an_override_that_is_sent_again_makes_one_revision(graded, console):
    page = console.get("/case/twice")
    for _ in range(2):
        assert "Overrode twice" in console.submit(page, "override", to="pass", **WHY).text
    assert len(graded.revisions("twice")) == 2


def test_a_dissent_is_not_missed_and_keeps_the_case_in_its_queue(console):
    ours = console.get("/case/dissent")
    console.submit(ours, "label", "security", criterion="disposition", label="pass", mark="appeal")
    refused = console.submit(ours, "agree")
    assert "security has labelled its disposition pass" in refused.text
    console.submit(refused, "agree")
    assert "dissent" in console.get("/cases?queue=vetoes").ids
    assert console.get("/cases?mark=secret_scan:appeal").ids == ["dissent"]


def test_a_pass_that_a_user_disliked_waits_with_their_comment(graded, console):
    said = ("--name", "thumb", "--value", "down", "--comment", "It is <b>wrong</b>")
    graded.project.run("feedback", "disliked", *said)
    console.wait_until("/cases?queue=feedback", lambda page: page.ids == ["disliked"])
    page = console.get("/case/disliked?queue=feedback")
    assert "thumb down" in page.text and "It is <b>wrong</b>" in page.text
    assert "Nothing is waiting" in console.submit(page, "agree").text


def test_a_corrected_label_stays_in_view_and_counts_once(console):
    miss = {"criterion": "brevity", "label": "fail", "mark": "confirmed_miss"}
    page = console.submit(console.get("/case/missed"), "label", rationale="It rambles", **miss)
    assert console.get("/cases?mark=brevity:confirmed_miss").size == 1
    page = console.submit(page, "label", criterion="brevity", label="pass")
    assert "corrected later It rambles" in page.text
    assert console.get("/cases?mark=brevity:confirmed_miss").size == 0


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"evidence": " "}, 400, '"evidence" must not be blank'),
        ({"to": "incomplete"}, 400, "must be pass, fail or review"),
        ({"by": ""}, 400, "Give your name"),
        ({"form_token": ""}, 403, "did not come from the console"),
        ({"headers": {"Sec-Fetch-Site": "same-site"}}, 403, "did not come from the console"),
    ],
)
def test_a_bad_form_is_refused_with_its_cause(graded, console, changes, status, message):
    page = console.submit(console.get("/case/typed"), "override", **{"to": "pass", **WHY} | changes)
    assert (page.status, message in page.text) == (status, True)
    assert len(graded.revisions("typed")) == 1


def test_the_index_is_rebuilt_from_the_log(graded, console):
    (graded.project.folder / ".vetoline" / "read-model").rename(graded.project.folder / "lost")
    rebuilt = Console(graded.project)
    for path in ("/cases", "/cases?queue=vetoes", "/cases?disposition=pass", "/cases?q=use"):
        was, now = console.get(path), rebuilt.get(path)
        assert (now.size, sorted(now.ids)) == (was.size, sorted(was.ids))
    assert rebuilt.running.stop() == 0
