"""The built-in secrets: issuers' formats, and what is known by its place or by a name."""

from . import issuers, names
from .issuers import AWS_KEY_ID, BASE64, URLSAFE, token
from .names import IS
from .placeholders import basic_credentials, chosen, issued, opaque, password
from .scanning import PADDING, Rule, Scanner

# Raise it when a change to code, not to a pattern, alters what is found.
REVISION = 2

_KEY_LABEL = "[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_BEGIN, _END = f"-----BEGIN {_KEY_LABEL}", f"-----END {_KEY_LABEL}"
# Between the lines of a key that is quoted, commented out or written as strings in code.
_BREAK = r"""(?:[\s"'`,>#*\\]|<br ?/?>| \+|// )"""
_KEY_HEADERS = rf"(?:{_BREAK}*(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{{0,80}})*"
# It stops at any other run of dashes, so that a missing end is not sought again and again.
_UP_TO_END = rf"(?:-?-?[^-])*{_END}"
_UP_TO_CUT = rf"(?:{_BREAK}+{BASE64}{{16,}})*(?:\r?\n[ \t>]*{BASE64}+)?"
_KEY_BODY = rf"{BASE64}{{40,}}(?:{_UP_TO_END}|{_UP_TO_CUT})|{BASE64}{{16,}}\s{_UP_TO_END}"

# Digits and then a delimiter are a port. A password may hold "@" itself.
_URL_PASSWORD = (
    r"""(?:[^\d\s"<>]|\d+[A-Za-z!$%^&*_+=~@-])[^\s"<>@]*(?:@[^\s"<>@/?,']+)*"""
    r"|\d+"
)
# One character of a signature in an address.
_ENCODED = "(?:[0-9A-Za-z+/]|%2[BFbf])"


def _named(kind: str, name: str, value: str) -> Rule:
    return Rule(kind, f"(?i:{name}){IS}(?P<found>{value})", issued)


RULES = (
    *issuers.RULES,
    _named(
        "aws_secret_key",
        "aws[ _-]?secret(?:[ _-]?key)?|secret[ _-]?access[ _-]?key",
        f"{BASE64}{{40,}}",
    ),
    Rule(
        "aws_secret_key",
        rf"{AWS_KEY_ID}{PADDING}(?:[\s,:;|]|\\[nt]){PADDING}(?P<found>[0-9A-Za-z+/]{{40,}})",
        issued,
    ),
    _named("aws_session_token", "session[ _-]?token|security-token", "[0-9A-Za-z+/=%]{100,}"),
    _named("azure_key", "AccountKey|SharedAccessKey", f"{BASE64}{{43,}}"),
    # A shared access signature is 32 bytes. Unpadded, only its version tells it from others.
    Rule("azure_sas", f"[?&; ]sig=(?P<found>{_ENCODED}{{42,46}}(?:=|%3[Dd]))", issued),
    Rule(
        "azure_sas",
        r"\bsv=[\d.-]+&(?:[\w%=&;:.-]*?[&;])??sig=(?P<found>[\w%+/=-]{40,})",
        issued,
        "[&;]sig=",
    ),
    Rule("private_key", f"{_BEGIN}{_KEY_HEADERS}{_BREAK}*(?:{_KEY_BODY})", issued, _BEGIN),
    Rule(
        "private_key",
        rf"(?:{BASE64}+\r?\n)?(?:{BASE64}{{60,}}\s+)+(?:{BASE64}+\s+){{0,2}}{_END}",
        issued,
        _END,
    ),
    token("private_key", "AGE-SECRET-KEY-1[0-9A-Z]{58,}"),
    token("jwt", rf"eyJ{URLSAFE}{{8,}}\.{URLSAFE}{{7,}}\.{URLSAFE}{{16,}}"),
    # The same in base64, as Kubernetes stores it.
    token("jwt", f"ZXlK(?:aGJHY2lPaU|MGVYQWlPaU|cmFXUWlPaU){BASE64}{{80,}}"),
    Rule("url_password", rf"://[\w.~%+@$!*=-]*:(?P<found>{_URL_PASSWORD})@[\w\[${{<]", password),
    Rule(
        "authorization",
        rf"(?i:bearer|authorization{IS}(?:token|api-?key|key|bot)) +"
        r"(?P<found>[\w+/~-]{20,}(?:\.[\w+/~-]+)*=*)",
        opaque,
    ),
    Rule("authorization", rf"(?i:authorization){IS}(?P<found>[\w+/-]{{32,}}=*)", opaque),
    Rule(
        "authorization",
        f"(?i:authorization){IS}Basic +(?P<found>{BASE64}{{12,}})",
        basic_credentials,
    ),
    Rule(
        "authorization",
        r"""\bcurl\b(?:[^\n|;]|\\\r?\n)*?\s(?:-[A-Za-z]*u|--user)[ =]?["']?[\w.@+/$-]*:"""
        r"""(?P<found>[!#-&(-\[\]-_a-~]*[!#-&*+/-:=-\[\]-_a-~])""",
        chosen,
        r"""(?:\s|\\[nt])-(?:[A-Za-z]*u|-user)[ =]?[\\"']*[\w.@+/$-]*:""",
    ),
    # In a connection string the place is enough, so the password need not look random.
    Rule(
        "named_secret",
        r"""(?i:\b(?:server|source|host|database|catalog|uid|user|id|username|port)=[^;\n]*; ?"""
        r"""(?:pwd|password))=(?P<found>[!#-&(-:<-\[\]-_a-~]*[!#-&(-+/-:<-\[\]-_a-~])""",
        chosen,
        r"(?i); ?(?:pwd|password)=",
    ),
    *names.RULES,
)

find_secrets = Scanner(RULES)
