"""Label Studio, real or scripted, and what a person does in it. The same tests run on both."""

import json
import operator
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qsl, urlsplit
from urllib.request import Request, urlopen

from vetoline.streams.kafka.local import free_port

from .commands import wait_until
from .receiver import Receiver

EMAIL = "reviewer@example.com"
LEGACY_TOKEN = "legacy0token0of0the0test"


class Studio:
    def __init__(self, url):
        self.url = url

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Token {LEGACY_TOKEN}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        with urlopen(Request(f"{self.url}/api/{path}", data, headers, method=method)) as reply:
            return json.load(reply)

    def answers(self):
        with suppress(OSError):
            return self.call("GET", "projects/")

    def new_project(self, config):
        return self.call("POST", "projects/", {"title": "Reviews", "label_config": config})["id"]

    def personal_token(self):
        return self.call("POST", "token/")["token"]

    def tasks(self, project):
        return self.call("GET", f"tasks/?project={project}&fields=all&page_size=100")["tasks"]

    def annotate(self, task, *, skipped=False, **answers):
        body = {"result": _result(answers), "was_cancelled": skipped}
        return self.call("POST", f"tasks/{task['id']}/annotations/", body)

    def correct(self, annotation, **answers):
        self.call("PATCH", f"annotations/{annotation['id']}/", {"result": _result(answers)})


def _result(answers):
    return [
        {"from_name": name, "to_name": "output"}
        | (
            {"type": "textarea", "value": {"text": [answer]}}
            if name == "rationale"
            else {"type": "choices", "value": {"choices": [answer]}}
        )
        for name, answer in answers.items()
    ]


@contextmanager
def real_studio(program, folder):
    port = free_port()
    options = ["--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
    options += ["--username", EMAIL, "--password", "password-of-the-test", "--data-dir", folder]
    options += ["--user-token", LEGACY_TOKEN, "--enable-legacy-api-token"]
    offline = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": ""}
    offline |= {"FRONTEND_SENTRY_DSN": "", "LABEL_STUDIO_BASE_DATA_DIR": str(folder)}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [program, "start", *options], env=os.environ | offline, stdout=log, stderr=log
        )
    studio = Studio(f"http://127.0.0.1:{port}")
    try:
        wait_until(lambda: process.poll() is not None or studio.answers(), 600)
        assert process.poll() is None, (folder / "log").read_text()
        yield studio
    finally:
        process.kill()
        process.wait()


@contextmanager
def scripted_studio():
    script = _Script()
    with Receiver(script) as server:
        studio = Studio(server.url)
        studio.script = script
        yield studio


class _Script:
    def __init__(self):
        self._ids = count(1)
        self._projects, self._tasks, self._annotations = {}, {}, {}
        self.expire_access()

    def expire_access(self):
        self._access = f"access{next(self._ids)}"

    def __call__(self, request):
        url, body = urlsplit(request.path), request.body and request.json
        path = [int(part) if part.isdigit() else part for part in url.path.split("/")[2:-1]]
        if path == ["token", "refresh"]:
            return (200, {"access": self._access}) if body["refresh"] == "a.b.c" else 401
        logins = (f"Token {LEGACY_TOKEN}", f"Bearer {self._access}")
        if request.headers.get("authorization") not in logins:
            return 401
        new = {"id": next(self._ids), "updated_at": datetime.now(UTC).isoformat()}
        match request.method, *path:
            case "POST", "token":
                return 201, {"token": "a.b.c"}
            case "POST", "projects":
                self._projects[new["id"]] = body | _parsed(body["label_config"])
                return 201, new
            case "GET", "projects", id if id in self._projects:
                return 200, self._projects[id]
            case "POST", "tasks":
                self._tasks[new["id"]] = {**body, **new, "annotations": []}
                return 201, new
            case "GET", "tasks":
                return self._page(dict(parse_qsl(url.query)))
            case "DELETE", "tasks", id:
                return 204 if self._tasks.pop(id, None) else 404
            case "POST", "tasks", id, "annotations":
                annotation = {**body, **new, "created_username": f" {EMAIL}, 1"}
                self._annotations[new["id"]] = annotation, self._tasks[id]
                self._tasks[id]["annotations"].append(annotation)
                self._tasks[id]["updated_at"] = new["updated_at"]
                return 201, new
            case "PATCH", "annotations", id:
                annotation, task = self._annotations[id]
                annotation |= body
                annotation["updated_at"] = task["updated_at"] = new["updated_at"]
                return 200, annotation
        return 404

    def _page(self, query):
        if (project := int(query["project"])) not in self._projects:
            return 404
        filters = json.loads(query["query"])["filters"]["items"] if "query" in query else []
        tasks = [task for task in self._tasks.values() if task["project"] == project]
        tasks = [task for task in tasks if all(_fits(task, one) for one in filters)]
        return 200, {"tasks": tasks[: int(query["page_size"])]}


def _parsed(config):
    controls = re.findall(r'<Choices name="(\w+)"(.*?)</Choices>', config, re.DOTALL)
    parsed = {name: {"labels": re.findall(r'value="(\w+)"', inner)} for name, inner in controls}
    return {"parsed_label_config": parsed}


def _fits(task, condition):
    columns = {
        **task,
        "data.case_key": task["data"].get("case_key"),
        "total_annotations": sum(not one["was_cancelled"] for one in task["annotations"]),
    }
    compare = {"equal": operator.eq, "greater": operator.gt}[condition["operator"]]
    return compare(columns[condition["filter"].removeprefix("filter:tasks:")], condition["value"])
