"""A scripted Schema Registry on loopback: enough for Confluent's serializers, and for reading."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit
from uuid import UUID


class Registry:
    def __init__(self):
        self.entries = []
        # (path, Authorization header) of each GET.
        self.lookups = []
        # While it is set, every GET gets this (status, body).
        self.failure = None

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema):
        number = len(self.entries) + 1
        version = 1 + sum(entry["subject"] == subject for entry in self.entries)
        names = {"id": number, "guid": str(UUID(int=number)), "subject": subject}
        self.entries.append({**schema, **names, "version": version})
        return self.entries[-1]

    def find(self, path):
        for entry in self.entries:
            paths = ("/schemas/ids/{id}", "/schemas/guids/{guid}")
            paths += ("/subjects/{subject}/versions/{version}",)
            if path in (one.format_map(entry) for one in paths):
                return 200, entry
        if path.startswith(("/schemas/", "/subjects/")):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(200, self.server.registry.register(self._path().split("/")[2], schema))

    def do_GET(self):
        registry = self.server.registry
        registry.lookups.append((self._path(), self.headers["Authorization"]))
        self._reply(*(registry.failure or registry.find(self._path())))

    def log_message(self, *_):
        pass

    def _path(self):
        return unquote(urlsplit(self.path).path)

    def _reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
