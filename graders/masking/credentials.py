"""The built-in secrets. Each is known by its issuer's format, or by a name and a value together.

Lengths are lower bounds, so that a token is taken whole even after its issuer lengthens it.
"""

from collections.abc import Callable

from .placeholders import basic_credentials, issued, opaque, password
from .scanning import PADDING, WORD_END, WORD_START, Rule, Scanner

# Raise it when a change to code, not to a pattern, alters what is found.
REVISION = 1

_ALNUM = "[0-9A-Za-z]"
_HEX = "[0-9a-f]"
_URLSAFE = "[0-9A-Za-z_-]"
_BASE64 = "[0-9A-Za-z+/=]"
_IS = rf"{PADDING}(?:=>|:=|[:=|]|\bis\b:?){PADDING}"
_AWS_KEY_ID = "(?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{16}"

_KEY_LABEL = "[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_BEGIN, _END = f"-----BEGIN {_KEY_LABEL}", f"-----END {_KEY_LABEL}"
# Between the lines of a key that is quoted, commented out or written as strings in code.
_BREAK = r"""(?:[\s"'`,>#*\\]|<br ?/?>| \+|// )"""
_KEY_HEADERS = rf"(?:{_BREAK}*(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{{0,80}})*"
# It stops at any other run of dashes, so that a missing end is not sought again and again.
_UP_TO_END = rf"(?:-?-?[^-])*{_END}"
_UP_TO_CUT = rf"(?:{_BREAK}+{_BASE64}{{16,}})*(?:\r?\n[ \t>]*{_BASE64}+)?"
_KEY_BODY = rf"{_BASE64}{{40,}}(?:{_UP_TO_END}|{_UP_TO_CUT})|{_BASE64}{{16,}}\s{_UP_TO_END}"

# Digits and then a delimiter are a port. A password may hold "@" itself.
_URL_PASSWORD = (
    r"""(?:[^\d\s"<>]|\d+[A-Za-z!$%^&*_+=~@-])[^\s"<>@]*(?:@[^\s"<>@/?,']+)*"""
    r"|\d+"
)


def _token(kind: str, pattern: str) -> Rule:
    """A format so distinct that it counts even in the middle of a word."""
    return Rule(kind, pattern, _issued_after_prefix)


def _word(kind: str, pattern: str) -> Rule:
    return Rule(kind, f"{WORD_START}(?P<found>{pattern})", issued)


def _named(kind: str, name: str, value: str, confirm: Callable[[str], str] = issued) -> Rule:
    return Rule(kind, f"(?i:{name}){_IS}(?P<found>{value})", confirm)


def _issued_after_prefix(token: str) -> str:
    # A webhook's host and path are no part of its secret.
    return token if issued(token.rpartition("/")[2] if "://" in token else token) else ""


RULES = (
    # Model providers
    _word("openai_key", f"sk-(?:proj|svcacct|admin|None)-{_URLSAFE}{{20,}}"),
    _token("openai_key", f"sk-(?:proj|svcacct|admin|None)-{_URLSAFE}{{56,}}"),
    _token("anthropic_key", rf"sk-ant-[a-z]{{3,5}}\d\d-{_URLSAFE}{{20,}}"),
    _word("anthropic_key", f"sk-ant-{_URLSAFE}{{32,}}"),
    _token("openrouter_key", f"sk-or-v1-{_ALNUM}{{32,}}"),
    _word("langfuse_key", f"sk-lf-{_HEX}{{8}}-[0-9a-f-]{{27,}}"),
    _word("openai_key", f"sk-{_ALNUM}{{32,}}"),
    _word("huggingface_token", f"(?:hf|api_org)_{_ALNUM}{{34,}}"),
    _word("groq_key", f"gsk_{_ALNUM}{{48,}}"),
    _word("xai_key", f"xai-{_ALNUM}{{60,}}"),
    _word("perplexity_key", f"pplx-{_ALNUM}{{40,}}"),
    _word("replicate_token", f"r8_{_ALNUM}{{37,}}"),
    _word("nvidia_key", f"nvapi-{_URLSAFE}{{60,}}"),
    _word("pinecone_key", r"pcsk_\w{50,}"),
    _token("langsmith_key", rf"lsv2_(?:pt|sk)_{_HEX}{{32}}\w*"),
    # Clouds
    Rule("aws_access_key", f"{WORD_START}(?P<found>{_AWS_KEY_ID}){WORD_END}", issued),
    _named(
        "aws_secret_key",
        "aws[ _-]?secret(?:[ _-]?key)?|secret[ _-]?access[ _-]?key",
        f"{_BASE64}{{40,}}",
    ),
    Rule(
        "aws_secret_key",
        f"{_AWS_KEY_ID}{PADDING}[,:;|]?{PADDING}(?P<found>[0-9A-Za-z+/]{{40,}})",
        issued,
    ),
    _named("aws_session_token", "session[ _-]?token|security-token", "[0-9A-Za-z+/=%]{100,}"),
    _token("aws_bedrock_key", f"ABSKQmVkcm9ja0FQSUtleS{_BASE64}{{40,}}"),
    _token("google_api_key", f"AIzaSy{_URLSAFE}{{33,}}"),
    _word("google_api_key", rf"AIza{_URLSAFE}{{35}}\b"),
    _token("google_oauth", f"GOCSPX-{_URLSAFE}{{28,}}"),
    _word("google_oauth", rf"ya29\.(?:[a-z]\.)?{_URLSAFE}{{30,}}"),
    _named("azure_key", "AccountKey|SharedAccessKey", f"{_BASE64}{{43,}}"),
    _word("azure_key", r"[\w~.-]{3}\dQ~[\w~.-]{30,}[\w~-]"),
    _word("azure_key", f"{_ALNUM}{{52}}JQQJ99{_ALNUM}{{26,}}"),
    _token("digitalocean_token", f"do[opr]_v1_{_HEX}{{64,}}"),
    _word("databricks_token", rf"dapi{_HEX}{{32,}}(?:-\d)?"),
    _word("vault_token", rf"hv[sbr]\.{_URLSAFE}{{24,}}"),
    _token("supabase_key", f"sbp_{_HEX}{{40,}}|sb_secret_{_URLSAFE}{{30,}}"),
    # Code hosts and package registries
    _token("github_token", rf"gh[pousr]_{_ALNUM}{{36,}}|github_pat_\w{{40,}}"),
    _token("gitlab_token", rf"gl(?:pat|ptt|dt|rt|cbt|oas)-{_URLSAFE}{{20,}}(?:\.\w\w\.\w{{9,}})?"),
    _token("atlassian_token", "AT[AC]TT3x[0-9A-Za-z_=-]{60,}"),
    _token("npm_token", f"npm_{_ALNUM}{{36,}}"),
    _token("pypi_token", f"pypi-AgE{_URLSAFE}{{50,}}"),
    _token("rubygems_key", f"rubygems_{_HEX}{{48,}}"),
    _token("docker_token", f"dckr_[po]at_{_URLSAFE}{{27,}}"),
    # Payments, chat and mail
    _word("stripe_key", f"[sr]k_(?:live|test)_{_ALNUM}{{16,}}"),
    _token("stripe_key", f"whsec_{_BASE64}{{32,}}"),
    _token("square_token", f"sq0(?:atp|csp)-{_URLSAFE}{{22,}}"),
    _token("shopify_token", "shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32,}"),
    _token("slack_token", r"(?:xoxe\.)?(?:xox[abcepors]|xapp)-\d+-[0-9A-Za-z-]{16,}"),
    _token(
        "slack_webhook",
        rf"https?://hooks\.slack\.com/(?:services|workflows|triggers)/(?:\w+/)+{_ALNUM}{{20,}}",
    ),
    _token(
        "discord_webhook",
        rf"https?://(?:\w+\.)?discord(?:app)?\.com/api/webhooks/\d+/{_URLSAFE}{{40,}}",
    ),
    _word("discord_token", rf"[MNO]{_ALNUM}{{23,27}}\.{_URLSAFE}{{6}}\.{_URLSAFE}{{27,}}"),
    _token("telegram_token", rf"\d{{8,12}}:AA{_URLSAFE}{{32,}}"),
    _word("twilio_key", rf"SK{_HEX}{{32}}\b"),
    _token("sendgrid_key", rf"SG\.{_URLSAFE}{{22}}\.{_URLSAFE}{{43,}}"),
    _word("mailchimp_key", rf"{_HEX}{{32}}-us\d\d?\b"),
    _word("notion_token", f"ntn_{_ALNUM}{{40,}}"),
    _token("linear_key", f"lin_api_{_ALNUM}{{40,}}"),
    # Formats that no one issuer owns
    Rule("private_key", f"{_BEGIN}{_KEY_HEADERS}{_BREAK}*(?:{_KEY_BODY})", issued, _BEGIN),
    Rule(
        "private_key",
        rf"(?:{_BASE64}+\r?\n)?(?:{_BASE64}{{60,}}\s+)+(?:{_BASE64}+\s+){{0,2}}{_END}",
        issued,
        _END,
    ),
    _token("private_key", "AGE-SECRET-KEY-1[0-9A-Z]{58,}"),
    _token("jwt", rf"eyJ{_URLSAFE}{{8,}}\.eyJ{_URLSAFE}{{4,}}\.{_URLSAFE}{{16,}}"),
    Rule("url_password", rf"://[\w.~%+@$!*=-]*:(?P<found>{_URL_PASSWORD})@[\w\[${{<]", password),
    Rule(
        "authorization",
        r"(?i:bearer) +(?P<found>[\w+/~-]{24,}(?:\.[\w+/~-]+)*=*)",
        opaque,
    ),
    Rule(
        "authorization",
        f"(?i:authorization){_IS}Basic +(?P<found>{_BASE64}{{12,}})",
        basic_credentials,
    ),
    _named(
        "named_secret",
        "(?:api|secret)[ _-]?key|(?:client|api|app)[ _-]?secret"
        "|(?:api|access|auth|refresh)[ _-]?token",
        r"[\w+/-]{28,}(?:\.[\w+/-]+)*=*",
        opaque,
    ),
    # A value that begins with "$" is a variable or a hash.
    _named("named_secret", "pass(?:word|wd|phrase)", r"[\w!#%*@^~+-][\w!#$%&*@^~+=?-]{7,}", opaque),
)

find_secrets = Scanner(RULES)
