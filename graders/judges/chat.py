"""What the judges that chat share: their settings, and the two ways to write a prompt."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ...schemas.errors import did_you_mean, quoted
from ...schemas.jsontext import JsonObject
from ..base import Observation
from ..config import SettingError
from ..templates import OUTPUT_TEXT
from ..view import View
from .evidence import (
    Evidence,
    FixedText,
    essential_fields,
    evidence_part,
    fixed_text,
    refuse_bare_name,
)
from .prompting import WORDING, MessageTemplate, PartTemplate, Prompt
from .questions import Chat, Repeats, ReplyFormat, VoteRule
from .remote import RemoteJudge, RemoteSettings
from .rubrics import RUBRICS

Tokens = Annotated[int, Meta(ge=1)]


class SamplingParams(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    seed: int | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    reasoning_effort: str | None = None
    max_completion_tokens: Tokens | None = None
    # As OpenAI's graders spelt it.
    max_completions_tokens: Tokens | None = None
    # The only one that Ollama reads.
    max_tokens: Tokens | None = None


class Audio(Struct, frozen=True):
    data: str
    format: str


class ContentPart(Struct, frozen=True, omit_defaults=True):
    type: Literal["input_text", "output_text", "text", "input_image", "input_audio"]
    text: str | None = None
    image_url: str | None = None
    detail: str | None = None
    input_audio: Audio | None = None


class InputMessage(Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | ContentPart | list[str | ContentPart]


class ChatSettings(RemoteSettings, frozen=True, kw_only=True):
    model: Annotated[str, Meta(min_length=1)]
    # Messages, as OpenAI's graders have them; or, with a rubric, the template of what is graded.
    input: list[InputMessage] | str | None = None
    rubric: str | FixedText | None = None
    evidence: Evidence | None = None
    show_tool_calls: bool = True
    sampling_params: SamplingParams | None = None
    response_format: ReplyFormat = "json_schema"
    repeats: Repeats = 1
    vote: VoteRule = "majority"


C = TypeVar("C", bound=ChatSettings)


class ChatJudge(RemoteJudge[C]):
    def __init__(self, settings: C, folder: Path) -> None:
        super().__init__(_with_files_read(settings, folder), folder)

    def define_question(
        self, kind: Callable[..., Chat], task: str, **prompts: Sequence[MessageTemplate]
    ) -> None:
        """`prompts` are named by the question's fields. `task` tells the model how to answer."""
        settings = self.settings
        parameters = msgspec.to_builtins(settings.sampling_params) or {}
        if "max_completions_tokens" in parameters:
            parameters["max_completion_tokens"] = parameters.pop("max_completions_tokens")
        self._question = partial(
            kind,
            model=settings.model,
            parameters=parameters,
            response_format=settings.response_format,
            repeats=settings.repeats,
            vote=settings.vote,
        )
        self._wording: list[object] = [*WORDING]
        self._prompts: dict[str, Prompt] = {}
        for field, turns in prompts.items():
            self._wording += turns, task
            self._prompts[field] = Prompt(
                turns,
                task,
                show_tool_calls=settings.show_tool_calls,
                chars_max=settings.evidence_chars_max,
                essential=essential_fields(self.reads),
            )

    def question(self, view: View) -> Chat | Observation:
        filled = {field: prompt.messages(view) for field, prompt in self._prompts.items()}
        abstentions = [one for one in filled.values() if isinstance(one, Observation)]
        return abstentions[0] if abstentions else self._question(**filled)

    def turns(self) -> list[MessageTemplate]:
        """The prompt, in whichever way it was written."""
        given = self.settings.input
        if not isinstance(given, list):
            return rubric_turns(*self.rubric_and_evidence())
        if self.settings.rubric is not None or self.settings.evidence is not None:
            raise SettingError("", 'give messages in "input" or a "rubric", not both.')
        if not given:
            raise SettingError("input", "it has no messages. Add one.")
        return [self._turn(message, f"input[{index}]") for index, message in enumerate(given)]

    def rubric_and_evidence(self) -> tuple[str, Evidence]:
        rubric, evidence = str(self.settings.rubric or "").strip(), self.settings.evidence or {}
        if not rubric:
            raise SettingError("", 'give a "rubric", or a list of messages in "input".')
        name = rubric.casefold().replace(" ", "_").replace("-", "_")
        if name in RUBRICS:
            rubric, evidence = RUBRICS[name].text, {**RUBRICS[name].evidence, **evidence}
        elif rubric.isascii() and rubric.replace("-", "_").isidentifier():
            raise SettingError(
                "rubric",
                f'"{rubric}" is not a ready rubric.{did_you_mean(name, RUBRICS)} '
                f"Use one of {quoted(RUBRICS)}, or write the criterion as a sentence.",
            )
        if isinstance(self.settings.input, str):
            evidence = evidence | {"output": self.settings.input}
        self._read("rubric", rubric)
        for key, source in evidence.items():
            if isinstance(source, str):
                self.template(f"evidence.{key}", source)
        if not evidence or not (self.reads_sample or "output" in evidence):
            evidence = evidence | {"output": self.template("evidence.output", OUTPUT_TEXT).source}
        if not any(template.fields for template in self.reads.values()):
            raise SettingError("evidence", f'it shows nothing of the case. Use "{OUTPUT_TEXT}".')
        return rubric, evidence

    def depends_on(self) -> JsonObject:
        return {"wording": msgspec.to_builtins(self._wording)}

    def warnings(self) -> list[str]:
        found = super().warnings()
        if not self.reads_sample:
            found.append(f'the judge is not shown the output; add "{OUTPUT_TEXT}" if it should be.')
        return found

    def _read(self, key: str, source: str) -> None:
        if not self.template(key, source).fields:
            del self.reads[key]

    def _turn(self, message: InputMessage, key: str) -> MessageTemplate:
        content = message.content if isinstance(message.content, list) else [message.content]
        pieces = []
        for index, part in enumerate(content):
            part_key = f"{key}.content[{index}]" if len(content) > 1 else f"{key}.content"
            pieces.append(_piece(part, part_key))
            self._read(part_key, pieces[-1].source)
        # Only OpenAI knows the role "developer", and it takes "system" for the same.
        return MessageTemplate("system" if message.role == "developer" else message.role, pieces)


def _with_files_read(settings: C, folder: Path) -> C:
    """A file's text takes the place of its name, and so is in the version and in the log."""
    rubric, evidence = settings.rubric, dict(settings.evidence or {})
    if isinstance(rubric, FixedText):
        rubric = fixed_text(rubric, folder, "rubric")
    elif rubric and rubric not in RUBRICS:
        refuse_bare_name(rubric, folder, "rubric")
    for name, entry in evidence.items():
        if isinstance(entry, FixedText):
            evidence[name] = FixedText(text=fixed_text(entry, folder, f"evidence.{name}"))
        else:
            refuse_bare_name(entry, folder, f"evidence.{name}")
    for index, message in enumerate(settings.input if isinstance(settings.input, list) else ()):
        if isinstance(message.content, str):
            cure = 'Write the text out, or name the file in "rubric" or "evidence".'
            refuse_bare_name(message.content, folder, f"input[{index}].content", cure)
    return replace(settings, rubric=rubric, evidence=evidence or settings.evidence)


def rubric_turns(rubric: str, evidence: Evidence) -> list[MessageTemplate]:
    return [
        MessageTemplate("system", [PartTemplate(f"Judge by this criterion alone:\n{rubric}")]),
        MessageTemplate("user", [evidence_part(name, entry) for name, entry in evidence.items()]),
    ]


def _piece(part: str | ContentPart, key: str) -> PartTemplate:
    match part:
        case str():
            return PartTemplate(part)
        case ContentPart(type="input_image", image_url=str(url)):
            return PartTemplate(url, "image_url", {"detail": part.detail} if part.detail else None)
        case ContentPart(type="input_audio", input_audio=Audio() as audio):
            return PartTemplate(audio.data, "input_audio", {"format": audio.format})
        case ContentPart(text=str(text)):
            return PartTemplate(text)
    raise SettingError(key, 'a part needs "text", "image_url" or "input_audio", as its type says.')
