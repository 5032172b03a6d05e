"""The console's routes, and the guard that every request passes."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from ..reporting.rendering import STATIC as SHARED_STATIC
from ..schemas.errors import UserError
from . import actions, case_page, pages
from .access import remember_browser
from .rendering import STATIC, render
from .visit import PageError, Site, Visit, html_response

_HEADERS = {
    # Were a model's text ever taken for markup, it could still run nothing and load nothing.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def application(site: Site) -> web.Application:
    def guarded(page: Callable[[Visit], Awaitable[web.Response]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            if not site.access.admits(request):
                return _sign_in_page(wrong="token" in request.query)
            visit = Visit(site, request)
            try:
                response = await page(visit)
            except (PageError, UserError) as problem:
                status = getattr(problem, "status", 400)
                response = visit.page("problem.html", status, message=str(problem))
            if site.access.is_token(request.query.get("token", "")):
                site.access.sign_in(request, response)
            if not visit.reviewer:
                remember_browser(response, visit.browser)
            return response

        return handle

    async def sign_in(request: web.Request) -> web.Response:
        if not site.access.is_token(str((await request.post()).get("token", ""))):
            return _sign_in_page(wrong=True)
        response = web.Response(status=303, headers={"Location": "/"})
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


def _sign_in_page(wrong: bool) -> web.Response:
    response = html_response(render("sign_in.html", wrong=wrong), 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    is_static = request.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
