"""Tells a credential from the stand-ins that documentation writes in its place.

Each function gives back its text if that is a credential, and "" if not.
"""

import re
from base64 import b64decode
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

_FILLER_OR_JOINT = re.compile(r"(.)\1{4,}+|[^0-9A-Za-z]")
_WORDS = re.compile(r"(?:[a-z]{,15}|[A-Z]{,15}|[a-z]{,15}(?:[A-Z][a-z]{2,}+)++)\d{,4}|\d{,13}")
_LONG_WORD = re.compile("[A-Za-z][a-z]{3,}")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SYLLABLES = re.compile(r"(?i)(?=.*[aeiouy])[a-z]{3,}|id|db|my|to|of|in|is|by|on|or|pw|at|be")
_UNSPEAKABLE = re.compile(
    r"(?i)[b-df-hj-np-tv-xz]{4}|[jqvz][b-df-hj-np-tv-x]|q[aeioy]|x[bdf-hj-nq-sv-x]"
)
# Words with digits in them, and words that give a stand-in away even when run together.
_TERMS = re.compile(
    r"(?i)sha-?(?:1|224|256|384|512)|md5|base(?:32|64)|b64|utf-?8|oauth2|argon2|pbkdf2|x509|25519"
    r"|k8s|auth0|http|secret|token|placeholder|change|replace|random|string|strong|length"
    r"|(?-i:(?<=[a-z]{3})(?:V\d|S3)(?![a-z\d]))"
)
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
_NO_SECRET = re.compile(
    r"""
      ^(?: pk_(?:live|test)_ | pk[.-] | phc_ | sb_publishable_ | AAAA[BCE] | age1 ) # public keys
    | ^0x[0-9a-fA-F]{40}$                                                  # a wallet's address
    | ^(?i: req|msg|call|toolu|chatcmpl|resp|run|ord|order|txn|cus|sha\d+|md5 )[_-]  # ids
    | ^(?: arn|urn|sha\d+|md5|pbkdf2\w* )[:$] | ^\$\w{1,13}\$.{20} | ^\{[A-Z0-9]+\}  # and hashes
    | :// | ^(?:~|\.\.?)?/[a-z]{3,}/ | ^[A-Z]:\\ | ^projects/              # addresses and paths
    | \.(?: com|net|org|io|dev|json|ya?ml|pem|key|crt|txt|csv|pdf|png|jpe?g|html?|zip|gz|py|js|go
           |parquet )$
    | ^[a-z_-]{4,}/.*\.[a-z][a-z0-9]{1,3}$ | ^\d{4}-\d\d-\d\d
    """,
    re.VERBOSE,
)
_TEMPLATE = re.compile(
    r"""
      \$\{ | \{\{ | \{\w+\} | ^\$\( | ^\$[A-Z_]{2}[A-Z0-9_]*$ | %\(\w+\)s | ^%\w+%$
    | ^<[\w-]+> | ^\[MASKED: | ^\(\)=> | \.\.\. | \*\*\* | \(\?[=:!] | a-z | A-Z | 0-9
    | (?i: ^(?:your|my)[\w!()@-]*pass )
    """,
    re.VERBOSE,
)
# What a call, an index or an assignment starts with.
_OPERAND = re.compile(r"[*&$(\[{!]*([A-Za-z_](?:[\w.]|::|->){2,})(?:[(\[<{]|=.|:$)")


# A secret is found again in each text that quotes it, and by each rule that fits it.
@lru_cache(16)
def issued(token: str) -> str:
    """Something must be left when words and runs such as "xxxxx" are taken out."""
    # AWS ends the keys in its documentation so.
    if len(token) <= 40 and token.endswith(("EXAMPLE", "EXAMPLEKEY")):
        return ""
    parts = _FILLER_OR_JOINT.sub(" ", token).split()
    left = sum(len(part) for part in parts if not _WORDS.fullmatch(part))
    # Less is asked of a short token, where chance alone can make most parts look like words.
    return token if left >= min(12, max(4, len(token) // 2 - 7)) else ""


@lru_cache(16)
def scrambled(token: str) -> str:
    """Stricter than `issued`: it must not read as a name in code, nor be an example."""
    parts = _parts(token)
    scraps = _scraps(p for p in parts if not _WORDS.fullmatch(p) or _UNSPEAKABLE.search(p))
    # As in "meta-llama/Llama-3.1-70B-Instruct".
    words = list(filter(_LONG_WORD.fullmatch, parts))
    is_slug = len(words) >= 3 and len("".join(words)) * 3 >= len("".join(parts)) * 2
    is_random = _weight(scraps) >= 3 and _is_dense(scraps, parts) and not is_slug
    return token if is_random and not _is_example(token) else ""


def opaque(token: str) -> str:
    """For a token with no prefix of its own, which could as well be a name, a path or an id."""
    if _NO_SECRET.search(token):
        return ""
    if _UUID.fullmatch(token):
        return token if len(set(token)) > 7 and not _is_example(token) else ""
    return scrambled(token)


def random_password(text: str) -> str:
    """Its punctuation may cut it into parts so short that each could be a word or a number."""
    if _NO_SECRET.search(text) or _TEMPLATE.search(text) or _is_code(text) or _is_example(text):
        return ""
    parts, names = _parts(text), re.split(r"[_./:,()|-]+", _TERMS.sub("_", text))
    is_name = all(map(_WORDS.fullmatch, names)) and len(text) >= 3 * len(parts)
    scraps = _scraps(parts)
    if is_name or all(map(str.isdigit, parts)) or _weight(scraps) < 3:
        return ""
    # What could be a variable must be mostly random.
    return "" if re.fullmatch(r"[\w.]+", text) and not _is_dense(scraps, parts) else text


def chosen(text: str) -> str:
    """For a place where only a password can stand. A bare word there is a stand-in for one."""
    is_word = len(text) < 6 or re.fullmatch(r"[$@]?[A-Za-z_.-]+|<.*>", text)
    if _TEMPLATE.search(text) or _is_code(text) or (is_word and not scrambled(text)):
        return ""
    return password(text)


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


def _parts(text: str) -> list[str]:
    parts = _FILLER_OR_JOINT.sub(" ", _TERMS.sub(" ", text)).split()
    return [part for part in parts if part != part[0] * 4]


def _scraps(parts: Iterable[str]) -> list[str]:
    """The runs of digits, or of letters in one case, that are no words."""
    scraps: list[str] = []
    for part in parts:
        runs = _RUN.findall(part)
        # Among several numbers, letters that can be spoken are so by chance.
        is_mixed = sum(map(str.isdigit, runs)) >= 2
        scraps += (
            r for r in runs if is_mixed or not _SYLLABLES.fullmatch(r) or _UNSPEAKABLE.search(r)
        )
    return scraps


def _is_dense(scraps: list[str], parts: list[str]) -> bool:
    return sum(map(len, scraps)) * 3 >= sum(map(len, parts))


def _weight(scraps: list[str]) -> int:
    # A key in one case, with no digits, is a single run.
    return sum(len(_UNSPEAKABLE.findall(run)) or 1 for run in scraps)


def _is_example(text: str) -> bool:
    """Whether it says so, or mostly counts up in letters and digits, as "abc123def456" does."""
    runs = re.sub("[^a-z]", "", text.lower()), re.sub("[^0-9]", "", text)
    steps = [ord(after) - ord(before) for run in runs for before, after in pairwise(run)]
    return "example" in text.lower() or steps.count(1) >= max(4, len(steps) * 0.6)


def _is_code(text: str) -> bool:
    operand = _OPERAND.match(text)
    if not operand:
        return False
    parts = _parts(operand[1])
    return sum(map(len, _scraps(parts))) * 2 <= len(operand[1]) - 1
