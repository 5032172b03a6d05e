"""The console's routes, and the guard that every request passes."""

import re
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from ..reporting.rendering import STATIC as SHARED_STATIC
from ..schemas.errors import UserError
from . import actions, case_page, findings, pages
from .access import remember_browser
from .visit import STATIC, PageError, Site, Visit, html_response

_HEADERS = {
    # Were a model's text ever taken for markup, it could still run nothing and load nothing.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
# A browser reads two slashes, of either kind, as the start of another host.
_is_own_path = re.compile(r"/(?![/\\])[!-~]*").fullmatch


def application(site: Site) -> web.Application:
    def guarded(page: Callable[[Visit], Awaitable[web.Response]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            if not site.access.admits(request):
                return _sign_in_page(
                    str(request.rel_url.without_query_params("token")), "token" in request.query
                )
            visit = Visit(site, request)
            try:
                visit.selection = await findings.with_mode(visit)
                response = await page(visit)
            except UserError as problem:
                status = getattr(problem, "status", 400)
                response = visit.page("problem.html", status, message=str(problem))
            if site.access.is_token(request.query.get("token", "")):
                site.access.sign_in(request, response)
            if not visit.reviewer:
                remember_browser(response, visit.browser)
            return response

        return handle

    async def sign_in(request: web.Request) -> web.Response:
        form = await request.post()
        wanted = str(form.get("next", ""))
        wanted = wanted if _is_own_path(wanted) else "/"
        if not site.access.is_token(str(form.get("token", ""))):
            return _sign_in_page(wanted, wrong=True)
        response = web.Response(status=303, headers={"Location": wanted})
        site.access.sign_in(request, response)
        return response

    async def healthz(_request: web.Request) -> web.Response:
        if site.follower.problem:
            return web.json_response({"status": "unreachable"}, status=503)
        return web.json_response({"status": "ok"})

    app = web.Application()
    app.add_routes(
        [
            web.get("/", guarded(pages.overview)),
            web.get("/cases", guarded(pages.cases)),
            web.get("/case/{case:.+}", guarded(case_page.case)),
            web.post("/case/{case:.+}", guarded(actions.act)),
            web.get("/next", guarded(case_page.start)),
            web.get("/slices", guarded(pages.slices)),
            web.get("/gate", guarded(findings.gate)),
            web.get("/compare", guarded(findings.compare)),
            web.get("/failures", guarded(findings.failures)),
            web.get("/alerts", guarded(pages.alerts)),
            web.get("/dead-letters", guarded(pages.dead_letters)),
            web.get("/changes", guarded(pages.changes)),
            web.post("/sign-in", sign_in),
            web.get("/healthz", healthz),
            web.static("/static/shared", SHARED_STATIC),
            web.static("/static", STATIC),
            web.get("/{other:.*}", guarded(_not_found)),
        ]
    )
    app.on_response_prepare.append(_add_headers)
    return app


async def _not_found(_visit: Visit) -> web.Response:
    raise PageError(404, "There is no such page.")


def _sign_in_page(wanted: str, wrong: bool) -> web.Response:
    response = html_response("sign_in.html", 401, wanted=wanted, wrong=wrong)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    is_static = request.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
