"""A project on either host, and its console as a reviewer's browser sees it."""

import html
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import quote, urlencode, urlsplit

import pytest

from .auditing import stored
from .commands import Project, wait_until
from .contracts import CHECKS, write_contract
from .topics import Topics

HOSTS = ["store", pytest.param("kafka", marks=pytest.mark.kafka)]
ROLES = ("--role", "intake", "--role", "checks", "--role", "resolver")


class Graded:
    """These outputs, decided on a store; or on Kafka, by a worker that stays up."""

    def __init__(self, project, outputs, topics=None):
        self.project, self.topics = project, topics
        project.write("outputs.jsonl", outputs)
        if topics:
            project.env |= topics.env
            project.run("send", "outputs.jsonl")
            self.worker = project.serve(*ROLES)
            topics.wait_for_decisions(len(outputs))
        else:
            project.run("grade", "outputs.jsonl")

    def records(self, topic):
        if self.topics:
            return self.topics.records(topic)
        return stored(self.project, topic)

    def revisions(self, case_id):
        return [d for d in self.records("dispositions") if d.case_id == case_id]


@contextmanager
def graded_on(host, request, outputs, **policy):
    """For a fixture that a module's tests share, each with cases of its own."""
    project = Project(request.getfixturevalue("tmp_path_factory").mktemp(host))
    write_contract(project, CHECKS, **policy)
    topics = Topics(request.getfixturevalue("broker").address) if host == "kafka" else None
    with closing(project):
        yield Graded(project, outputs, topics)


class Page:
    def __init__(self, response):
        self.status, self.headers = response.status, response.headers
        self.html = response.read().decode()
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    def find(self, pattern):
        return [html.unescape(found) for found in re.findall(pattern, self.html, re.DOTALL)]

    @property
    def ids(self):
        return self.find(r'<span class="what">\s*<span><b>(.*?)</b>')

    @property
    def size(self):
        return int(self.find(r'id="size">([\d,]+)')[0].replace(",", ""))


class Console:
    def __init__(self, project, *args, command=("console", "--port", 0)):
        self.running = project.start(*command, *args).wait_for("Ctrl-C")
        self.address = re.search(r"^http://\S+", self.running.output, re.MULTILINE)[0]
        parts = urlsplit(self.address)
        self.host, self.url = parts.netloc, f"http://{parts.netloc}"
        self.token = parts.query.removeprefix("token=") or project.env["VETOLINE_CONSOLE_TOKEN"]
        self.wait_until("/cases", lambda page: "Reading the log" not in page.text)

    def send(self, path, form=None, headers=None):
        """With no credentials but those in `headers`."""
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        with closing(HTTPConnection(self.host)) as connection:
            method, body = ("GET", None) if form is None else ("POST", urlencode(form))
            connection.request(method, path, body, kind | (headers or {}))
            return Page(connection.getresponse())

    def get(self, path, form=None, by="support-lead", headers=None):
        own = {"Authorization": f"Bearer {self.token}", "Cookie": f"vetoline-reviewer={quote(by)}"}
        return self.send(path, form, own | (headers or {}))

    def submit(self, page, do, by="support-lead", headers=None, **fields):
        """Fill in a form of this page, and follow where it leads."""
        forms = re.findall("<form.*?</form>", page.html, re.DOTALL)
        form = next(form for form in forms if f'name="do" value="{do}"' in form)
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', form))
        action = html.unescape(re.search(r'action="(.*?)"', form)[1])
        answer = self.get(action, hidden | fields, by, headers)
        return self.get(answer.headers["Location"], by=by) if answer.status == 303 else answer

    def wait_until(self, path, condition):
        return wait_until(lambda: condition(page := self.get(path)) and page)
