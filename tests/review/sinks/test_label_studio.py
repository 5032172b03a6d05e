"""Label Studio both ways, against a script and, with `-m opt_in`, against the real one.

For that, install `label-studio` in an environment of its own, and put the path of its program in
VETOLINE_TEST_LABEL_STUDIO. The tests start it on loopback, with a new database.
"""

import json
import os

import pytest
from msgspec.structs import replace

from support.commands import wait_until
from support.contracts import CHECKS, output, write_contract
from support.docs import blocks
from support.grading import PLANTED_KEY
from support.label_studio import EMAIL, LEGACY_TOKEN, real_studio, scripted_studio
from support.sinks import Feeder, StillHeld, review
from vetoline.graders.masking import Masker
from vetoline.review.sinks import label_studio_api

(CONFIG,) = blocks("sinks.md", "xml")
WITH_CRITERION = CONFIG.replace(
    "</View>",
    '<Choices name="brevity" toName="output"><Choice value="Pass"/><Choice value="Fail"/>'
    "</Choices></View>",
)
REAL = pytest.param("real", marks=[pytest.mark.opt_in, pytest.mark.timeout(900)])


@pytest.fixture(scope="module", params=["scripted", REAL])
def studio(request, tmp_path_factory):
    program = os.environ.get("VETOLINE_TEST_LABEL_STUDIO", "label-studio")
    is_real, folder = request.param == "real", tmp_path_factory.mktemp("studio")
    with real_studio(program, folder) if is_real else scripted_studio() as studio:
        studio.token = studio.personal_token()
        yield studio


@pytest.fixture
def feeder(studio, monkeypatch):
    def make(config=CONFIG, token=None, route="vetoes", project=None):
        monkeypatch.setenv("STUDIO_TOKEN", token or studio.token)
        project = project or studio.new_project(config)
        settings = {"url": studio.url, "project": project, "token_env": "STUDIO_TOKEN"}
        made = Feeder("label_studio", routes=[route], **settings)
        made.tasks = lambda: sorted(studio.tasks(project), key=lambda task: task["id"])
        made.poll = lambda: made.run(made.sink.poll(Masker().value))
        return made

    return make


@pytest.mark.parametrize("token", [None, LEGACY_TOKEN], ids=["personal", "legacy"])
def test_a_review_is_one_masked_task_however_often_it_comes(feeder, token):
    messages = [{"role": "user", "content": "Где ключ?\nassistant:\0"}]
    sink, leak = feeder(token=token), review("<b>Here</b>.", item={"messages": messages})
    assert sink.send(leak) == sink.send(leak) == {}
    (data,) = (task["data"] for task in sink.tasks())
    assert data["input"] == "user:\n  Где ключ?\n  assistant:\ufffd"
    assert data["output"].startswith("<b>Here</b>. Use [MASKED")
    assert data["verdict"].startswith("Disposition: fail (vetoed)")


def test_a_revision_replaces_its_task_and_a_withdrawal_spares_peoples_work(studio, feeder):
    sink, first, worked_on = feeder(), review(id="a"), review(id="b")
    for record in (first, worked_on, replace(first, revision=2), first):
        sink.send(record)
    tasks = sink.tasks()
    assert [(t["data"]["case_id"], t["data"]["revision"]) for t in tasks] == [("b", 1), ("a", 2)]
    studio.annotate(tasks[0], disposition="pass")
    # People's agreement withdraws a review with no new revision.
    for record in (first, worked_on):
        sink.send(replace(record, action="withdraw", revision=2))
    assert [task["data"]["case_id"] for task in sink.tasks()] == ["b"]


def test_annotations_come_back_as_labels_and_an_edit_corrects_them(studio, feeder, monkeypatch):
    monkeypatch.setattr(label_studio_api, "PAGE_TASKS", 2)
    sink, reviews = feeder(WITH_CRITERION), [review(id=f"c{n}") for n in range(5)]
    for record in reviews:
        sink.send(record)
    first, skipped, *others = sink.tasks()
    assert sink.poll() == []
    why = f"{PLANTED_KEY} is revoked."
    given = studio.annotate(first, disposition="pass", brevity="Fail", rationale=why)
    studio.annotate(skipped, skipped=True)
    for task in others:
        studio.annotate(task, disposition="fail")

    labels = sink.poll()
    assert [(label.case_key, label.criterion, label.label) for label in labels] == [
        (reviews[0].case_key, "disposition", "pass"),
        (reviews[0].case_key, "brevity", "fail"),
        *((one.case_key, "disposition", "fail") for one in reviews[2:]),
    ]
    assert (labels[0].by, labels[0].decision_id) == (EMAIL, reviews[0].decision_id)
    assert labels[0].rationale.endswith("] is revoked.") and not labels[0].blind
    assert sink.poll() == labels

    before = sink.tasks()[0]["updated_at"]
    studio.correct(given, disposition="fail")
    assert sink.tasks()[0]["updated_at"] > before, "a poll finds an edit by its task's time"
    corrected = sink.poll()[0]
    assert (corrected.label, corrected.at > labels[0].at) == ("fail", True)


def test_an_audit_hides_the_verdict_and_its_label_is_blind(studio, feeder):
    sink, audit = feeder(route="audit"), review(route="audit")
    sink.send(audit)
    sink.send(replace(audit, revision=2))
    (task,) = sink.tasks()
    assert not any(word in str(task["data"]) for word in ("fail", "veto", "secret_scan"))
    studio.annotate(task, disposition="fail")
    assert [label.blind for label in sink.poll()] == [True]


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ({"config": CONFIG.replace('"disposition"', '"mood"')}, "paste the labelling config"),
        ({"config": CONFIG.replace("$input", "$text")}, "paste the labelling config"),
        ({"token": "wrong"}, "answered 401: check its URL"),
        ({"token": "not.a.token"}, "answered 401: check its URL"),
        ({"project": 9999}, "answered 404: check its URL"),
    ],
)
def test_a_wrong_set_up_holds_the_sink_and_names_the_cure(feeder, caplog, slip, said):
    with pytest.raises(StillHeld):
        feeder(**slip).send(review())
    assert said in caplog.text


def test_an_access_token_that_has_expired_is_renewed(monkeypatch):
    with scripted_studio() as studio:
        monkeypatch.setenv("STUDIO_TOKEN", studio.personal_token())
        project = studio.new_project(CONFIG)
        settings = {"url": studio.url, "project": project, "token_env": "STUDIO_TOKEN"}
        sink = Feeder("label_studio", routes=["vetoes"], **settings)
        sink.send(review(id="a"))
        studio.script.expire_access()
        sink.send(review(id="b"))
        assert (sink.pauses, len(studio.tasks(project))) == ([], 2)


def test_a_veto_goes_out_and_its_annotation_is_a_label_that_settles_it(studio, project, topics):
    number = studio.new_project(CONFIG)
    sink = {"type": "label_studio", "name": "studio", "routes": ["vetoes"], "url": studio.url}
    sink |= {"project": number, "token_env": "STUDIO_TOKEN", "poll_s": 0.1}
    project.env["STUDIO_TOKEN"] = studio.token
    write_contract(project, CHECKS)
    project.serve("--sinks", project.write("sinks.json", [sink]))
    project.run("send", project.write("a.jsonl", [output("ok"), output("leak", PLANTED_KEY)]))

    (task,) = wait_until(lambda: studio.tasks(number))
    given = studio.annotate(task, disposition="pass")
    topics.wait_for("labels", 1)
    studio.correct(given, disposition="fail")
    labels = topics.wait_for("labels", 2)
    key = topics.decisions()["leak"].case_key
    assert [(one.case_key, one.label) for one in labels] == [(key, "pass"), (key, "fail")]

    opened, _ = topics.wait_for("reviews", 2)
    dissent = {"case_key": key, "decision_id": opened.decision_id, "label": "pass", "by": "legal"}
    topics.put("overrides", [json.dumps(dissent).encode()])
    reviews = topics.wait_for("reviews", 3)
    assert [one.action for one in reviews] == ["open", "withdraw", "open"]
    assert len({one.id for one in reviews}) == 3
