"""What a worker says of itself over HTTP."""

from aiohttp import web

from ..kafka.worker import Worker


def health_routes(worker: Worker) -> list[web.RouteDef]:
    async def healthz(_request: web.Request) -> web.Response:
        if worker.stopping.is_set():
            return web.json_response({"status": "stopping"}, status=503)
        if not worker.ready.is_set():
            return web.json_response({"status": "starting"}, status=503)
        return web.json_response({"status": "ok"})

    return [web.get("/healthz", healthz)]
