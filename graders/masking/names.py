"""Secrets with no format of their own, known by a name and a random value together."""

import json
import re
from collections.abc import Callable

from .placeholders import opaque, random_password
from .scanning import PADDING, Rule

# What gives a value to a name: in code, a table, a sentence, XML, or a pair of name and value.
IS = (
    rf"{PADDING}(?:=>|:=|==?|: ?(?:str|string) ?=|[:|>：]|\\+uff1a|,?{PADDING}[Vv]alue{PADDING}[:=]"
    rf"|(?:for [\w@.-]+ )?\b(?:is(?: now)?|ist|lautet|est?)\b:?|[是为は]：?)"
    r"""(?:[\s"'`*\\]|\\[fnrt])*"""
)

_TOKEN_CHARS_MIN = 16
_NAME_CHARS_MAX = 80

_PASSWORDS = ("passwort", "kennwort", "wachtwoord", "mot de passe", "senha", "salasana")
_PASSWORDS_NOT_ASCII = (
    "contraseña",
    "hasło",
    "lösenord",
    "пароль",
    "密码",
    "パスワード",
    "비밀번호",
)
_PASSWORD_WORDS = "|".join(("pass(?:word|wd|phrase)", "pwd", *_PASSWORDS, *_PASSWORDS_NOT_ASCII))
_ESCAPED_WORDS = "|".join(
    json.dumps(word[1:])[1:-1].replace("\\", r"\\+") for word in _PASSWORDS_NOT_ASCII
)
_OWNERS = "private|encryption|master|refresh|bot|app|application|consumer|subscription|license"
# Loose: `_is_credential` decides.
_NAME = (
    rf"(?:(?i:api|secret|access|auth|signing|pass|cred|(?:{_OWNERS})[ _-]?(?:key|token)"
    rf"|x-[a-z-]+-(?:key|token)|{_PASSWORD_WORDS})|TOKEN|_KEY)[\w.-]*(?i: (?:key|token|secret))?"
)
_LEAD = rf"(?P<name>(?:[A-Za-z]+ |::?)?[\w.-]*{_NAME})"
_OPTION = r"(?P<name>--[a-z-]*(?:password|pass|secret|(?:api|access|auth)-?(?:key|token))) +[\"']?"

_TOKEN = r"[\w+/~-][\w+/~.-]{14,}[\w+/~-](?::[\w+/-]{8,})?=*"
# Printable ASCII and Latin letters, less a quote that could close it, and escapes.
_ANY = (
    r"(?:[!#-&(-\[\]-_a-~§\x{C0}-\x{17F}]|['`][\w!#$%&(=?@^~-]|\\[!#-&(-.0-\[^_ac-eg-mo-qsv-~]){8,}"
)

# These read a name in lower case, with "_" between its words.
_WORD_JOINT = re.compile(r"[ _.-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_PASSWORD = re.compile(
    rf"(?:{_PASSWORD_WORDS}|de_passe|(?:^|_|db|user|admin|root|smtp)pass)(?:_?\d+|_prod|_dev)?$"
)
_CREDENTIAL = re.compile(
    rf"""
      secret(?!ar) | password | (?:^|_)cred(?:ential)?s?(?:_|$)
    | (?:api|access|auth|signing)_?(?:key|token) | (?:^|_)(?:{_OWNERS})_?(?:key|token)
    | (?:^|_)(?:api|access|o?auth|signing|pass)(?:(?:_[a-z0-9]+)?$|_.*(?:key|token))
    """,
    re.VERBOSE,
)
_VARIABLE = re.compile(r"(?:\b|_)TOKEN$|_KEY$|(?i:\bx-[a-z-]+-(?:key|token))$")
_HARMLESS = re.compile(
    r"""
      idempoten | amz_credential | hashed | (?:^|_)(?:public|publishable)_.*(?:key|token)$
    | (?:^|_)(?: cache|partition|pub|page|paging|pagination|next|prev|previous|continuation|cursor
                |sync|resume|sort|primary|foreign|row|range|hash|object|s3|file|routing|shard|dedupe?
                |deduplication|lock|lookup|unique|order|issue|message|request|correlation|trace
                |site|[cx]srf|gpg|host|model )_?(?:key|token)$
    | (?:^|_)(?: boarding|day|season|annual|monthly|bus|rail|ski|lounge|event|parking|travel
                |wallet|first|second|render )_pass(?:_|$)
    # A fact about a credential, or about a call, is no credential.
    | _(?: [gu]?u?ids?|names?|ur[il]|endpoint|host|domain|path|file|dir|arn|ref|hash|digest|sha\d*
          |md5|checksum|fingerprint|thumbprint|etag|commit|version|type|prefix|hint|salt|nonce|date
          |time|at|user|username|client|model|call|request|response|result|error|log|trace|number
          |policy|role|group|point|cursor|certificate|chain|blob )$
    """,
    re.VERBOSE,
)
# In a sentence or a table these words seldom name a credential, and "PASS:" is a test's result.
_EVERYDAY = re.compile(r"(?:^|_)(?:api|access|auth|signing|pass)$")
_NEXT_FIELD = re.compile(
    r"[;&,][A-Za-z][\w.-]+=|,[a-z]{3}[A-Za-z]*:|;[A-Z][a-z]+$|&amp;|</[A-Za-z]"
)


def _confirm(name: str, joint: str, value: str) -> str:
    words = _WORD_JOINT.sub("_", name[-_NAME_CHARS_MAX:]).strip("_").lower()
    if not _is_credential(name, words, joint):
        return ""
    if not joint.endswith(('"', "'", "`")):
        value = _NEXT_FIELD.split(value, maxsplit=1)[0].rstrip(".,;:)]}*|&")
    if _PASSWORD.search(words):
        return (opaque(value) or random_password(value)) if len(value) >= 8 else ""
    return value if len(value) >= _TOKEN_CHARS_MIN and opaque(value) else ""


def _is_credential(name: str, words: str, joint: str) -> bool:
    if len(name) > _NAME_CHARS_MAX or _HARMLESS.search(words):
        return False
    if name.startswith("::") or (name.startswith(":") and joint in (":", ":*")):
        return False  # One part of a type's name, or of an ARN.
    if name.split()[-1] == "PASS":
        return "=" in joint or '"' in joint
    if _EVERYDAY.search(words) and re.search(r"\b(?:is|ist|est?)\b|[|>]", joint.replace("=>", "")):
        return "_" in name
    return bool(_PASSWORD.search(words) or _CREDENTIAL.search(words) or _VARIABLE.search(name))


def _confirm_any(name: str, joint: str, value: str) -> str:
    """With every kind of punctuation let in, the value may as well be code."""
    found = _confirm(name, joint, value)
    return found and random_password(found)


def _rule(pattern: str, hint: str, confirm: Callable[[str, str, str], str]) -> Rule:
    return Rule("named_secret", pattern, hint=hint, confirm_named=confirm)


# A refused value is passed over, and one of any characters can hold the next name, as in a query
# string. A token cannot, so the first rule still finds that one.
RULES = (
    _rule(f"{_LEAD}{IS}(?P<found>{_TOKEN})", rf"{_NAME}{IS}[\w+/~.-]{{16}}", _confirm),
    _rule(
        f"{_LEAD}{IS}(?P<found>{_ANY})",
        rf"""{_NAME}{IS}[^\s"]{{16}}|(?i:pass|{_PASSWORD_WORDS})\w*{IS}[^\s"]{{8}}|{_ESCAPED_WORDS}""",
        _confirm_any,
    ),
    _rule(
        f"{_OPTION}(?P<found>{_ANY})",
        r"--[a-z-]*(?:password|pass|secret|key|token) ",
        _confirm_any,
    ),
)
