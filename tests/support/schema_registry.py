"""A scripted Schema Registry on loopback: enough for Confluent's serializers, and for reading."""

from urllib.parse import unquote, urlsplit
from uuid import UUID

from .receiver import Receiver


class Registry(Receiver):
    def __init__(self):
        super().__init__(self._answer)
        self.entries = []
        # While it is set, every GET gets this (status, body).
        self.failure = None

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

    def _answer(self, request):
        path = unquote(urlsplit(request.path).path)
        if request.method == "POST":
            return 200, self.register(path.split("/")[2], request.json)
        return self.failure or self.find(path)
