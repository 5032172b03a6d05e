"""What a sink is: its settings, what it takes, and the two ways in which sending can fail."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from msgspec import Meta, Struct

from ...schemas.alerts import Alert
from ...schemas.errors import Unreadable, UserError
from ...schemas.labels import Label
from ...schemas.records import Decision, Review
from ...schemas.requests import Mask
from ...schemas.topics import Topic
from ...streams.kafka.log import KafkaLog

Sent = Review | Decision | Alert
# The settings that ask for a topic.
FEEDS = {"routes": Topic.REVIEWS, "decisions": Topic.DISPOSITIONS, "alerts": Topic.ALERTS}

# However long the other side asks us to stay away, we look again after this.
PAUSE_MAX_S = 3600.0


class Held(Exception):
    """The receiver is down or set up wrongly, so the sink waits and sends the record again.

    The message is logged, so it holds no address, secret or text from the other side.
    """

    def __init__(self, message: str, wait_s: float = 0, *, needs_person: bool = False) -> None:
        super().__init__(message)
        self.wait_s = min(wait_s, PAUSE_MAX_S)
        self.needs_person = needs_person


class Refused(Unreadable):
    """The receiver works, but will never take this record, which becomes a dead letter."""

    def __init__(self, message: str, *, in_part: bool = False) -> None:
        super().__init__("sink_refused", message)
        # The rest of what was sent was taken, and must not be sent again.
        self.in_part = in_part


class SinkSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    type: str
    name: str
    # Whether a new sink begins with what the topics already hold.
    history: bool = False


class FeedSettings(SinkSettings, frozen=True, kw_only=True):
    routes: list[str] = []
    timeout_s: Annotated[float, Meta(gt=0, le=600)] = 20


S = TypeVar("S", bound=SinkSettings)


class Sink(ABC, Generic[S]):
    """Building one checks its settings, and neither reads a secret nor connects."""

    settings_type: ClassVar[type[Any]]
    # How many records one `send` may carry.
    batch_max: ClassVar[int] = 1

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.name = settings.name
        self.routes: list[str] = getattr(settings, "routes", [])

    @property
    def topics(self) -> list[Topic]:
        """The topics that the sink reads: by default, those that its settings ask for."""
        return [topic for key, topic in FEEDS.items() if getattr(self.settings, key, None)]

    @property
    def place(self) -> object:
        """The channel or project in which people read it, if any. An audit may not share one."""
        return None

    def takes(self, record: Sent) -> bool:
        if isinstance(record, Decision):
            return not record.sentinel
        return not isinstance(record, Review) or record.route in self.routes

    def read_secrets(self) -> None:
        """Read the environment before the first `send`. Raise `UserError` for a bad variable."""

    async def start(self, log: KafkaLog) -> None:
        """Called once for each of the sink's topics. It may wait only for Kafka."""

    @abstractmethod
    async def send(self, records: Sequence[Sent]) -> None:
        """Return when the receiver has the records, or raise `Held` or `Refused`."""

    async def close(self) -> None:
        """Close connections. This may be called more than once."""

    def secret(self, variable: str) -> str:
        value = os.environ.get(variable, "").strip()
        if not value:
            raise UserError(f'The sink "{self.name}" needs {variable}: set it.')
        if not (value.isascii() and value.isprintable()):
            raise self.unusable(variable, "one line of ASCII")
        return value

    def unusable(self, variable: str, expected: str) -> UserError:
        return UserError(f'The sink "{self.name}" cannot use {variable}: set it to {expected}.')


class LabelSource(ABC):
    """A sink that also brings people's verdicts back."""

    poll_s: float

    @abstractmethod
    async def poll(self, mask: Mask) -> list[Label]:
        """The labels given since the last poll, and perhaps older ones, under stable ids."""
