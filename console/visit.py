"""One request to the console, and the frame that every page has around it."""

import time
from dataclasses import dataclass

from aiohttp import web

from ..policy.routes import AUDIT
from ..schemas.requests import signature
from .access import Access
from .following import Follower, Source
from .rendering import render
from .selection import Selection

_DONE = {"agree": "Agreed with", "override": "Overrode", "label": "Labelled"}


@dataclass(frozen=True)
class Site:
    follower: Follower
    access: Access
    # What is being read, for the foot of each page.
    where: str


class Problem(Exception):
    """It is shown as a page."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Visit:
    def __init__(self, site: Site, request: web.Request) -> None:
        self.site, self.request = site, request
        self.follower, self.index = site.follower, site.follower.index
        self.selection = Selection.of(request.query)
        self.reviewer = site.access.reviewer(request)
        self.now_s = int(time.time())

    @property
    def source(self) -> Source:
        if self.follower.source is None:
            raise Problem(503, self.follower.problem or "The log is being opened. Try again.")
        return self.follower.source

    @property
    def signature(self) -> str | None:
        """The reviewer's name as their labels have it."""
        return self.reviewer and signature(self.reviewer, self.source.masker.value)

    def page(self, template: str, status: int = 200, **values: object) -> web.Response:
        (letters,) = self.index.database.execute("SELECT count(*) FROM letters").fetchone()
        html = render(
            template,
            visit=self,
            follower=self.follower,
            selection=self.selection,
            queues=self._queues(),
            letters=letters,
            done=self._done(),
            **values,
        )
        return html_response(html, status)

    def _queues(self) -> dict[str, int]:
        """The usual ones stay in view when empty, and the audit comes last."""
        counts = self.index.totals.cases("queue")
        policies = self.follower.source.policies.values() if self.follower.source else ()
        usual = ["vetoes", "uncertain", "incomplete"]
        usual += [AUDIT] * any(policy.rules.audit_rate for policy in policies)
        routes = sorted(dict.fromkeys([*usual, *counts]), key=lambda route: route == AUDIT)
        return {route: counts.get(route, 0) for route in routes}

    def _done(self) -> tuple[str, str, str] | None:
        """What the last form did, and to which case. An address cannot put words here."""
        query = self.request.query
        row = self.index.row(query["of"]) if "of" in query else None
        verb = _DONE.get(query.get("done", ""))
        return (verb, row.case_id, row.case_key) if row and verb else None


def html_response(html: str, status: int) -> web.Response:
    body = html.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")
