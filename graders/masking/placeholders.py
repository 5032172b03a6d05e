"""Tells a credential from the stand-ins that documentation writes in its place.

Each function gives back its text if that is a credential, and "" if not.
"""

import re
from base64 import b64decode

_FILLER_OR_JOINT = re.compile(r"(.)\1{4,}+|[^0-9A-Za-z]")
_WORDS = re.compile(r"(?:[a-z]{,15}|[A-Z]{,15}|[a-z]{,15}(?:[A-Z][a-z]{2,}+)++)\d{,4}|\d{,13}")
# Runs of digits and changes of case that a name seldom has.
_IRREGULAR = re.compile(r"\d+|[a-z](?=[A-Z]{2})|[A-Z][a-z](?=[A-Z])")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_STAND_IN = re.compile(
    r"""
      (?i: (?:(?:your|my|the|some|db|database|user|admin|root|new|secure|strong|example|api
                |access|auth|personal|secret|[a-z]+[_-])[_-]?){,3}
           (?:pass(?:word|wd)?|pwd?|secret|token|key)(?:[_-]?here)? )
    | (?i: change[_-]?(?:me|it)|redacted|hidden|example|placeholder|test|bar|port
           |postgres|guest|root|admin|user )
    | [xX*•.…_#-]+
    | \$[A-Z_][A-Z0-9_]* | \$[a-z_]+ | \$\(.*\) | [$#]?\{.*\} | \[.*\] | %s | %\(\w+\)s | %\w+%
    | [A-Z]+(?:_[A-Z]+)+
    """,
    re.VERBOSE,
)
_STAND_IN_CHARS_MAX = 80


def issued(token: str) -> str:
    """Something must be left when words and runs such as "xxxxx" are taken out."""
    # AWS ends the keys in its documentation so.
    if len(token) <= 40 and token.endswith(("EXAMPLE", "EXAMPLEKEY")):
        return ""
    parts = _FILLER_OR_JOINT.sub(" ", token).split()
    left = sum(len(part) for part in parts if not _WORDS.fullmatch(part))
    # Less is asked of a short token, where chance alone can make most parts look like words.
    return token if left >= min(12, max(4, len(token) // 2 - 7)) else ""


def opaque(token: str) -> str:
    """For a token with no prefix of its own, which could as well be a name or an id."""
    is_public = token.startswith(("pk_", "pk-", "pk.")) or _UUID.fullmatch(token)
    return issued(token) if not is_public and len(_IRREGULAR.findall(token)) >= 2 else ""


def password(text: str) -> str:
    # In "http://host:port/@name" and across escaped lines, the colon starts no password.
    first = text.partition("/")[0]
    stands_in = len(first) <= _STAND_IN_CHARS_MAX and _STAND_IN.fullmatch(first)
    return "" if stands_in or "\\n" in text else text


def basic_credentials(encoded: str) -> str:
    try:
        _, colon, secret = b64decode(encoded + "==").decode().partition(":")
    except ValueError:
        return ""
    return encoded if colon and (not secret or password(secret)) else ""
