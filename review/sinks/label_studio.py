"""Label Studio both ways: reviews become tasks, and annotations come back as labels.

Its API has no idempotency key, so a task names its case, and the sink looks before it adds one.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from time import monotonic
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from ...graders.config import SettingError
from ...policy.routes import AUDIT
from ...schemas.errors import Unreadable, quoted
from ...schemas.jsontext import JsonObject, as_text
from ...schemas.labels import DISPOSITION, Label, make_label
from ...schemas.records import Review
from ...schemas.requests import TEXT_CHARS_MAX, Mask
from ...schemas.times import timestamp
from .base import FeedSettings, Held, LabelSource, Refused, Sent
from .http import HttpSink, checked_url
from .label_studio_api import Annotation, Api, Filter, Task
from .views import input_text, output_text, verdict_lines

log = logging.getLogger(__name__)

_VERDICTS = ("pass", "fail")
# A save can become visible some time after the moment that it is stamped with.
_OVERLAP_S = 60
_PASTE = "paste the labelling config from the manual"


class LabelStudioSettings(FeedSettings, frozen=True, kw_only=True):
    url: str
    project: Annotated[int, Meta(ge=1)]
    token_env: str
    poll_s: Annotated[float, Meta(gt=0, le=86_400)] = 30


class LabelStudio(HttpSink[LabelStudioSettings], LabelSource):
    settings_type = LabelStudioSettings

    def __init__(self, settings: LabelStudioSettings) -> None:
        super().__init__(settings)
        self._url = checked_url(settings.url, "http://localhost:8080", "token_env").rstrip("/")
        if re.search(r"/(api|projects)(/|$)", urlsplit(self._url).path) or "?" in self._url:
            raise SettingError("url", 'expected the server alone. The number goes in "project".')
        self.poll_s = settings.poll_s
        self._cure = f'check its URL, "project" and {settings.token_env}'
        self._is_checked = False
        self._polled_to: datetime | None = None

    @property
    def place(self) -> object:
        return self._url, self.settings.project

    def read_secrets(self) -> None:
        token = self.secret(self.settings.token_env)
        self._api = Api(self.request, self._url, self.settings.project, token, self._cure)

    async def send(self, records: Sequence[Sent]) -> None:
        (review,) = records
        assert isinstance(review, Review)
        of_case = Filter("data.case_key", "equal", "String", review.case_key)
        tasks = [
            task
            async for task in self._api.tasks(of_case)
            if (task.data.get("case_key"), task.data.get("route"))
            == (review.case_key, review.route)
        ]
        # An audit asks about the output, which no revision changes.
        is_audit = review.route == AUDIT
        older = [t for t in tasks if not is_audit and t.data.get("revision", 0) < review.revision]
        # People's agreement withdraws the very revision that opened the task.
        reached = [t for t in tasks if t.data.get("revision", 0) <= review.revision]
        if review.action == "open" and len(older) == len(tasks):
            await self._add(review)
        for task in reached if review.action == "withdraw" else older:
            if not task.annotations and not task.drafts:
                await self._api.delete_task(task.id)

    async def poll(self, mask: Mask) -> list[Label]:
        filters = [Filter("total_annotations", "greater", "Number", 0)]
        if self._polled_to:
            filters.append(Filter("updated_at", "greater", "Datetime", timestamp(self._polled_to)))
        labels: list[Label] = []
        latest, began_at = None, monotonic()
        async for task in self._api.tasks(*filters):
            latest = max(latest or task.updated_at, task.updated_at)
            if task.data.get("route") in self.routes:
                labels += self._labels(task, mask)
        if latest:
            # By the server's clock alone, and from before this poll began.
            safe = latest - timedelta(seconds=monotonic() - began_at + _OVERLAP_S)
            self._polled_to = max(self._polled_to or safe, safe)
        return labels

    async def _add(self, review: Review) -> None:
        data = _task_data(review)
        if not self._is_checked:
            await self._check_project(data)
        reply = await self._api.add_task(data)
        if reply.is_refusal:
            await self._check_project(data)
            # Only its size sets one task apart: they all have the same keys, and hold text.
            if reply.status == 413:
                raise Refused(f"Label Studio answered {reply.status}")
        if not reply.ok:
            raise reply.held(_PASTE if reply.is_refusal else self._cure)

    async def _check_project(self, data: JsonObject) -> None:
        """Hold the sink if the project's labelling config would give labels that we cannot read."""
        project = await self._api.project()
        control = (project.parsed_label_config or {}).get(DISPOSITION)
        self._is_checked = False
        if not control or not {label.casefold() for label in control.labels} >= {*_VERDICTS}:
            problem = f'its project has no choices "{DISPOSITION}", of {quoted(_VERDICTS)}'
            raise Held(f"{problem}: {_PASTE}", needs_person=True)
        if set(re.findall(r"""value=["']\$(\w+)""", project.label_config or "")) - data.keys():
            problem = f"its project shows a value that is not among {quoted(data)}"
            raise Held(f"{problem}: {_PASTE}", needs_person=True)
        self._is_checked = True

    def _labels(self, task: Task, mask: Mask) -> Iterator[Label]:
        for annotation in task.annotations:
            try:
                yield from [] if annotation.was_cancelled else _labels_of(task, annotation, mask)
            except Unreadable as problem:
                log.warning('The sink "%s" cannot read task %d: %s.', self.name, task.id, problem)


def _task_data(review: Review) -> JsonObject:
    data = {
        "case_id": review.case_id,
        "route": review.route,
        "input": input_text(review) or "(none)",
        "output": output_text(review) or "(none)",
        "verdict": "\n".join(verdict_lines(review)) or "Hidden: this is an audit.",
        "case_key": review.case_key,
        "decision_id": review.decision_id,
    }
    if review.route != AUDIT:
        data |= {"revision": review.revision, "priority": review.priority}
        data["owner"] = review.owner or ""
    # PostgreSQL, which Label Studio may run on, cannot hold a NUL in JSON.
    return {k: v.replace("\0", "\ufffd") if isinstance(v, str) else v for k, v in data.items()}


def _labels_of(task: Task, annotation: Annotation, mask: Mask) -> Iterator[Label]:
    verdicts: dict[str, str] = {}
    notes: list[str] = []
    for entry in annotation.result or []:
        match entry:
            case {"from_name": "rationale", "value": {"text": text}}:
                notes += map(as_text, text if isinstance(text, list) else [text])
            case {"from_name": str(criterion), "value": {"choices": [str(choice)]}}:
                if choice.casefold() in _VERDICTS:
                    verdicts[criterion] = choice.casefold()
    address = re.search(r"(\S+), \d+$", annotation.created_username)
    for criterion, verdict in verdicts.items():
        fields = {
            "case_key": task.data.get("case_key"),
            "decision_id": task.data.get("decision_id"),
            "criterion": criterion,
            "label": verdict,
            "by": address[1] if address else "Label Studio",
            "rationale": mask("\n".join(notes))[:TEXT_CHARS_MAX],
            "blind": task.data["route"] == AUDIT,
        }
        yield make_label(fields, timestamp(annotation.updated_at), mask)
