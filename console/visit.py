"""One request to the console, and the frame that every page has around it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from ..analytics.periods import Waiting, queues_in
from ..graders.masking import Masker
from ..policy.routes import AUDIT
from ..quality.gate.evidence import GateQuestion
from ..reporting.rendering import environment
from ..schemas.errors import UserError
from ..schemas.requests import signature
from ..streams.log import Log
from .access import ConsoleAccess, browser_of
from .answers import AnswerCache
from .following import Follower
from .leases import Leases
from .marking import arranged
from .previews import as_line
from .selection import Selection
from .tags import DISPUTED, tags_of

STATIC = Path(__file__).parent / "static"

_TEMPLATES = environment(STATIC.parent / "templates")
_TEMPLATES.globals.update(arranged=arranged, as_line=as_line)
_DONE = {"agree": "Agreed with", "override": "Overrode", "label": "Labelled"}


class ConsoleOptions(NamedTuple):
    # For the caches.
    folder: Path
    # Names the log, at the foot of each page.
    where: str
    # The options with which a command names the same log.
    log_options: str
    # As `vetoline gate` would ask it here and now: a policy file may have come or gone.
    gate_question: Callable[[], GateQuestion]
    # Whether it stays with the run that it opened, in place of moving on to each new one.
    keeps_run: bool = False
    host: str = "127.0.0.1"
    port: int = 0
    reviewer_header: str | None = None


@dataclass(frozen=True)
class Site:
    options: ConsoleOptions
    follower: Follower
    access: ConsoleAccess
    answers: AnswerCache
    leases: Leases = field(default_factory=Leases)
    # Who is saving a review, by the state of the case that it is about.
    saving: dict[str, str | None] = field(default_factory=dict)
    # The exposures that this console has logged, so that no page waits for the read model.
    exposed: set[tuple[str, str]] = field(default_factory=set)


class PageError(UserError):
    """A refusal that is shown as a page, with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Visit:
    def __init__(self, site: Site, request: web.Request) -> None:
        self.site, self.request = site, request
        self.follower = site.follower
        self.model, self.texts = site.follower.model, site.follower.texts
        self.selection = Selection.of(request.query)
        self.reviewer = site.access.reviewer(request)
        self.browser = browser_of(request)
        self.now_s = int(time.time())

    @property
    def log(self) -> Log:
        if self.follower.log is None:
            raise PageError(503, self.follower.problem or "The log is being opened. Try again.")
        return self.follower.log

    @property
    def masker(self) -> Masker:
        return self.model.deployments.masker

    @property
    def signature(self) -> str | None:
        """The reviewer's name as it is written in their labels."""
        return self.reviewer and signature(self.reviewer, self.masker.value)

    @property
    def viewers(self) -> list[str]:
        """The reviewer's name, if any, and their browser, which stands for one not yet given."""
        return [*filter(None, [self.signature]), f"browser:{self.browser}"]

    @property
    def open_elsewhere(self) -> dict[str, str]:
        """By case key, the other reviewers who have a case open."""
        return self.site.leases.held_by_others(self.viewers)

    def lease(self, case_key: str) -> None:
        self.site.leases.take(case_key, self.viewers, self.signature)

    def page(self, template: str, status: int = 200, **values: object) -> web.Response:
        cases = self.model.cases()
        waiting = queues_in(cases)
        return html_response(
            template,
            status,
            visit=self,
            follower=self.follower,
            selection=self.selection,
            model=self.model,
            waiting=waiting,
            queues=self._queues(waiting),
            disputes=cases.having(lambda case: DISPUTED in tags_of(case)).size(),
            letters=self.model.letter_counts().total(),
            done=self._done(),
            **values,
        )

    def _queues(self, waiting: Mapping[str, Waiting]) -> dict[str, int]:
        """Each queue's size, with the audit last. The usual queues are listed even when empty."""
        counts = {route: queue.cases for route, queue in waiting.items()}
        policies = self.model.deployments.policies.values()
        usual = ["vetoes", "uncertain", "incomplete"]
        usual += [AUDIT] * any(policy.rules.audit_rate for policy in policies)
        routes = sorted(dict.fromkeys([*usual, *counts]), key=lambda route: route == AUDIT)
        return {route: counts.get(route, 0) for route in routes}

    def _done(self) -> tuple[str, str, str] | None:
        """The verb, case id and key for the toast after a form. No text comes from the address."""
        query = self.request.query
        row = self.model.case(query["of"]) if "of" in query else None
        verb = _DONE.get(query.get("done", ""))
        return (verb, row.decision.case_id, row.case_key) if row and verb else None


def html_response(template: str, status: int, **values: object) -> web.Response:
    body = _TEMPLATES.get_template(template).render(values).encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")
