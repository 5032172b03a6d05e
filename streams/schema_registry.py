"""Fetches writers' schemas from a Schema Registry.

Only the registry's own word that it has no such schema makes a record unreadable. Any other
failure says nothing about the record, so it is waited out.
"""

import asyncio
import logging
import os
import ssl
from base64 import b64encode
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec

from ..graders.judges.remote import is_http_url
from ..readers.confluent import SchemaId, WriterSchema
from ..schemas.errors import Unreadable, UserError

log = logging.getLogger(__name__)

_VARIABLE = "VETOLINE_SCHEMA_REGISTRY_"
_TIMEOUT_S = 10
_RETRY_S = 0.25
_RETRY_MAX_S = 15
# No such subject, version or schema. A bare 404 is a wrong URL.
_NOT_FOUND = (40401, 40402, 40403)


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _RegisteredSchema(msgspec.Struct, rename="camel"):
    schema: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None
    error_code: int | None = msgspec.field(default=None, name="error_code")


class SchemaRegistry:
    def __init__(self, url: str) -> None:
        if not is_http_url(url):
            raise UserError('--schema-registry takes a URL such as "http://localhost:8081".')
        if "@" in urlsplit(url).netloc:
            raise UserError(
                f"Take the login out of --schema-registry, and set {_VARIABLE}USERNAME and "
                f"{_VARIABLE}PASSWORD."
            )
        self._url = url.strip().rstrip("/")
        self._headers, self._tls = _authorization(), _tls_context()
        # An id never changes its schema.
        self._known: dict[SchemaId, WriterSchema] = {}

    async def schema(self, schema_id: SchemaId) -> WriterSchema | Unreadable:
        if schema_id not in self._known:
            kind = "ids" if isinstance(schema_id, int) else "guids"
            try:
                entry = await self._get(f"schemas/{kind}/{schema_id}")
                references = await self._references(entry, set())
                schema = WriterSchema(entry.schema_type or "AVRO", entry.schema or "", references)
            except Unreadable as problem:
                return problem
            self._known[schema_id] = schema
        return self._known[schema_id]

    async def _references(self, entry: _RegisteredSchema, seen: set[_Reference]) -> list[str]:
        texts = []
        for reference in entry.references or ():
            if reference not in seen:
                seen.add(reference)
                subject = quote(reference.subject, safe="")
                # One that was deleted softly still describes the records written with it.
                path = f"subjects/{subject}/versions/{reference.version}?deleted=true"
                inner = await self._get(path)
                texts += *await self._references(inner, seen), inner.schema or ""
        return texts

    async def _get(self, path: str) -> _RegisteredSchema:
        wait_s = _RETRY_S
        while isinstance(found := await self._try(path), str):
            log.warning("The Schema Registry at %s %s. Its records wait.", self._url, found)
            await asyncio.sleep(wait_s)
            wait_s = min(2 * wait_s, _RETRY_MAX_S)
        return found

    async def _try(self, path: str) -> _RegisteredSchema | str:
        """The entry, or what went wrong."""
        try:
            async with (
                asyncio.timeout(_TIMEOUT_S),
                aiohttp.ClientSession(headers=self._headers) as session,
                session.get(f"{self._url}/{path}", ssl=self._tls) as response,
            ):
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            return f"cannot be reached ({type(error).__name__})"
        if status in (401, 403):
            return f"answers {status}: check {_VARIABLE}USERNAME and _PASSWORD, or _TOKEN"
        try:
            entry = msgspec.json.decode(body, type=_RegisteredSchema)
        except (msgspec.DecodeError, UnicodeError):
            entry = _RegisteredSchema()
        if status == 404 and entry.error_code in _NOT_FOUND:
            raise Unreadable("unknown_schema", f"the Schema Registry has nothing at /{path}")
        if status != 200 or entry.schema is None:
            return f"answers {status}, with no schema: if that lasts, check --schema-registry"
        return entry


def _setting(name: str) -> str:
    return os.environ.get(_VARIABLE + name, "").strip()


def _authorization() -> dict[str, str]:
    if token := _setting("TOKEN"):
        return {"Authorization": f"Bearer {token}"}
    if username := _setting("USERNAME"):
        login = b64encode(os.fsencode(f"{username}:{_setting('PASSWORD')}")).decode()
        return {"Authorization": f"Basic {login}"}
    return {}


def _tls_context() -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=_setting("CA_FILE") or None)
    except OSError as error:
        raise UserError(f"The file in {_VARIABLE}CA_FILE is unusable: {error}.") from None
