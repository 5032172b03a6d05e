"""What all graders that call a model share: where it is served, and at what pace and price."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from ...schemas.jsontext import JsonObject
from ..base import AnyGrader, Judge, Observation, Settings
from ..config import SettingError
from ..view import View
from .prices import Price
from .questions import Call

Positive = Annotated[float, Meta(gt=0, le=1e12)]

# A long word with small letters in it is more likely a key, pasted in the wrong place.
VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}")
# Names for what an output is measured against.
STANDARD = re.compile(
    r"reference|baseline|rubric|expected|ideal|gold|truth|context|policy|source|document|allowed",
    re.IGNORECASE,
)


class RemoteSettings(Settings, frozen=True, kw_only=True):
    evidence_chars_max: Annotated[int, Meta(ge=1, le=1_000_000)] = 200_000
    base_url: str | None = None
    api_key_env: str | None = None
    timeout_s: Positive = 60
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    price: Price | None = None


R = TypeVar("R", bound=RemoteSettings)


class RemoteJudge(Judge[R]):
    unversioned = (
        *Judge.unversioned,
        "api_key_env",
        "timeout_s",
        "concurrency",
        "requests_per_minute",
        "tokens_per_minute",
        "price",
    )

    def __init__(self, settings: R, folder: Path) -> None:
        super().__init__(settings, folder)
        if settings.base_url is not None and not is_http_url(settings.base_url):
            raise SettingError("base_url", 'expected a URL such as "http://localhost:8000/v1".')
        if settings.api_key_env is not None and not VARIABLE.fullmatch(settings.api_key_env):
            raise SettingError(
                "api_key_env",
                'expected the name of an environment variable, such as "JUDGE_KEY", not a key.',
            )

    @abstractmethod
    def question(self, view: View) -> Call | Observation:
        """The question for this case, or the observation where no call is needed."""

    def ask(self, view: View) -> JsonObject | Observation:
        asked = self.question(view)
        return asked if isinstance(asked, Observation) else msgspec.to_builtins(asked)

    def warnings(self) -> list[str]:
        return [
            f"{key} reads {field.text}, so the graded output can choose what it is measured "
            'against. Take that from "item".'
            for key, template in self.reads.items()
            for field in template.fields
            if field.namespace == "sample"
            and STANDARD.search(field.text if key.startswith("input[") else key)
        ]

    def definition(self) -> JsonObject:
        definition = super().definition()
        if self.settings.base_url:
            definition["base_url"] = public_url(self.settings.base_url)
        return definition


def remote_parts(grader: AnyGrader) -> Mapping[str, RemoteJudge[Any]]:
    """The parts that call a model, by their key in a `multi`. A lone judge has the key ""."""
    parts = grader.parts or {"": grader}
    return {key: part for key, part in parts.items() if isinstance(part, RemoteJudge)}


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def public_url(url: str) -> str:
    """Without the user, password and query, any of which may be a credential."""
    parts = urlsplit(url.strip())
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
