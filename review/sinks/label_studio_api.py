"""The part of Label Studio's HTTP API that the sink uses."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from ...schemas.jsontext import Json, JsonObject, as_text, dumps
from .base import Held
from .http import JSON, HttpReply

T = TypeVar("T")
Request = Callable[[str, str, bytes | None, Mapping[str, str]], Awaitable[HttpReply]]

PAGE_TASKS = 100


class Annotation(Struct):
    id: int
    updated_at: datetime
    result: list[JsonObject] | None = None
    was_cancelled: bool = False
    # "First Last address, id".
    created_username: str = ""


class Task(Struct):
    id: int
    data: JsonObject
    updated_at: datetime
    annotations: list[Annotation] = []
    drafts: list[Any] = []


class Control(Struct):
    labels: list[str] = []


class Project(Struct):
    label_config: str | None = None
    parsed_label_config: dict[str, Control] | None = None


class Filter(NamedTuple):
    column: str
    operator: str
    type: str
    value: Json


class _Page(Struct):
    tasks: list[Task]


class _AccessToken(Struct):
    access: str


class Api:
    def __init__(self, request: Request, url: str, project: int, token: str, cure: str) -> None:
        self._request = request
        self._url = url
        self._project = project
        self._token = token
        self._cure = cure
        # A personal access token is a JWT, and only buys short-lived ones. A legacy token is not.
        self._is_personal = token.count(".") == 2
        self._authorization = "" if self._is_personal else f"Token {token}"

    async def project(self) -> Project:
        return self._read(await self._call("GET", f"projects/{self._project}/"), Project)

    async def tasks(self, *filters: Filter) -> AsyncIterator[Task]:
        """Paged by id, so that a task deleted meanwhile makes it skip none."""
        last_id = 0
        while True:
            items = [
                {"filter": f"filter:tasks:{column}", "operator": how, "type": kind, "value": value}
                for column, how, kind, value in (*filters, ("id", "greater", "Number", last_id))
            ]
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            parameters = {
                "project": self._project,
                "fields": "all",
                "resolve_uri": "false",
                "page_size": PAGE_TASKS,
                "query": as_text(query),
            }
            page = self._read(await self._call("GET", f"tasks/?{urlencode(parameters)}"), _Page)
            tasks = [task for task in page.tasks if task.id > last_id]
            for task in tasks:
                yield task
            if len(tasks) < PAGE_TASKS:
                return
            last_id = tasks[-1].id

    async def add_task(self, data: JsonObject) -> HttpReply:
        """Create a task. Unlike the import API, this one replies only when the task exists."""
        return await self._call("POST", "tasks/", dumps({"project": self._project, "data": data}))

    async def delete_task(self, task_id: int) -> None:
        reply = await self._call("DELETE", f"tasks/{task_id}/")
        if not reply.ok and reply.status != 404:
            raise reply.held(self._cure)

    async def _call(self, method: str, path: str, body: bytes | None = None) -> HttpReply:
        async def attempt() -> HttpReply:
            headers = {**JSON, "Authorization": self._authorization}
            return await self._request(method, f"{self._url}/api/{path}", body, headers)

        if self._authorization:
            reply = await attempt()
            if reply.status != 401 or not self._is_personal:
                return reply
        asked = dumps({"refresh": self._token})
        reply = await self._request("POST", f"{self._url}/api/token/refresh/", asked, JSON)
        self._authorization = f"Bearer {self._read(reply, _AccessToken).access}"
        return await attempt()

    def _read(self, reply: HttpReply, kind: type[T]) -> T:
        if not reply.ok:
            raise reply.held(self._cure)
        try:
            return msgspec.json.decode(reply.body, type=kind)
        except msgspec.DecodeError:
            raise Held(
                "its answer is not Label Studio's: check its URL", needs_person=True
            ) from None
