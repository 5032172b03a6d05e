"""`secret_scan`: the output holds no credential."""

import re
from pathlib import Path

import re2

from ...schemas.jsontext import JsonObject
from ...schemas.records import Severity
from ..config import SettingError
from ..masking import MARKER, credentials
from ..masking.scanning import Rule, Scanner, compiled
from .scan import Scan, ScanSettings


class SecretScanSettings(ScanSettings, frozen=True, kw_only=True):
    severity: Severity = "critical"
    # Further kinds, as {name: regular expression}. They are found even if `kinds` omits them.
    patterns: dict[str, str] = {}


class SecretScan(Scan[SecretScanSettings]):
    settings_type = SecretScanSettings

    def __init__(self, settings: SecretScanSettings, folder: Path) -> None:
        own = [_own_rule(name, pattern) for name, pattern in settings.patterns.items()]
        super().__init__(settings, folder, credentials.RULES, own)
        # Every masker has the built-in rules already.
        self.finder = Scanner(own) if own else None

    def depends_on(self) -> JsonObject:
        return {**super().depends_on(), "revision": credentials.REVISION}

    def warnings(self) -> list[str]:
        return [
            f"patterns.{name} is anchored, so it misses a secret inside a sentence or a tool "
            r"call. Write \b in place of ^ and $."
            for name, pattern in self.settings.patterns.items()
            if re.search(r"^\^|(?<!\\)\$$", pattern)
        ]


def _own_rule(name: str, pattern: str) -> Rule:
    key = f"patterns.{name}"
    # A pattern that spelt out a secret is logged masked, and its marker is no class of letters.
    pattern = MARKER.sub(lambda marker: re.escape(marker[0]), pattern)
    if not re.fullmatch(r"[\w-]+", MARKER.sub("_", name)):
        raise SettingError(key, 'the name goes in markers. Use letters, digits, "_" and "-".')
    try:
        matches_nothing = compiled(pattern).fullmatch(b"")
    except re2.error as error:
        # The rest of RE2's message quotes the pattern, which may spell out a secret.
        cause = error.args[0].decode().partition(":")[0]
        raise SettingError(
            key, f"not valid in RE2 ({cause}), which has no lookaround or backreferences."
        ) from None
    if matches_nothing:
        raise SettingError(key, 'it matches empty text. Write "+" in place of "*".')
    # The user's pattern was not written to match escaped text, so no text is ruled out.
    return Rule(name, pattern, hint="")
