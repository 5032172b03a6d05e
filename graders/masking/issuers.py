"""Secrets that are known by their issuer's format alone.

Most are a prefix and a random body. Lengths are lower bounds, and alphabets err on the wide
side, so that a token is taken whole even after its issuer lengthens it.

A hint starts with fixed text that is rare in words. One that counts letters from a common start
multiplies the states of the first pass, until they no longer fit RE2's cache and clean text costs
100 times more. `benchmarks/scans.py` shows it.
"""

from collections.abc import Callable

from .placeholders import issued, scrambled
from .scanning import AFTER_ESCAPE, WORD_END, WORD_START, Rule

ALNUM = "[0-9A-Za-z]"
HEX = "[0-9a-f]"
URLSAFE = "[0-9A-Za-z_-]"
BASE64 = "[0-9A-Za-z+/=]"
AWS_KEY_ID = "(?:AKIA|ASIA|ABIA|ACCA|A3T[0-9A-Z])[0-9A-Z]{16}"

_ANY_BASE64 = "[0-9A-Za-z+/=_-]"
_LITELLM = f"sk-{URLSAFE}{{22}}"
_UUID = f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"


def token(kind: str, pattern: str, hint: str | None = None) -> Rule:
    """A format so distinct that it counts even in the middle of a word."""
    return Rule(kind, pattern, _issued_after_prefix, hint)


def _word(kind: str, pattern: str, hint: str = "", confirm: Callable[[str], str] = issued) -> Rule:
    return Rule(kind, f"{WORD_START}(?P<found>{pattern})", confirm, hint or pattern)


def _prefixed(kind: str, prefix: str, alphabet: str, least: int) -> Rule:
    """A name in code may start the same way, so the rest must look random."""
    return _word(kind, f"(?:{prefix}){alphabet}{{{least},}}", confirm=scrambled)


def _apart(kind: str, pattern: str, hint: str = "") -> Rule:
    """A format that turns up by chance inside long base64, and so must stand apart from it."""
    start, end = rf"(?:^|[^\w+/-]|{AFTER_ESCAPE})", r"(?:$|[^\w+/=-])"
    return Rule(kind, f"{start}(?P<found>{pattern}){end}", _not_padded, hint or pattern)


def _issued_after_prefix(token: str) -> str:
    # Only the end of a webhook's address is secret.
    return token if issued(token[-24:] if "hooks" in token else token) else ""


def _not_padded(token: str) -> str:
    # Zero bytes give runs of "A", which binary files have and keys do not.
    return "" if "AAAA" in token[4:] else scrambled(token)


RULES = (
    # Models
    _word("openai_key", f"sk-(?:proj|svcacct|admin|None)-{URLSAFE}{{20,}}"),
    token("openai_key", f"sk-(?:proj|svcacct|admin|None)-{URLSAFE}{{56,}}"),
    token("anthropic_key", rf"sk-ant-[a-z]{{3,5}}\d\d-{URLSAFE}{{20,}}"),
    _word("anthropic_key", f"sk-ant-{URLSAFE}{{32,}}"),
    token("openrouter_key", f"sk-or-v1-{ALNUM}{{32,}}"),
    _word("langfuse_key", f"sk-lf-{HEX}{{8}}-[0-9a-f-]{{27,}}"),
    _prefixed("minimax_key", "sk-api-", URLSAFE, 100),
    _word("openai_key", f"sk-{ALNUM}{{32,}}"),
    _prefixed("openai_key", "sk-", URLSAFE, 44),
    Rule("litellm_key", rf"{WORD_START}(?P<found>{_LITELLM})(?:$|[^\w-])", scrambled, _LITELLM),
    _word("huggingface_token", f"(?:hf|api_org)_{ALNUM}{{34,}}"),
    _word("groq_key", f"gsk_{ALNUM}{{48,}}"),
    _prefixed("xai_key", "xai-", URLSAFE, 60),
    _word("perplexity_key", f"pplx-{ALNUM}{{40,}}"),
    _word("replicate_token", f"r8_{ALNUM}{{37,}}"),
    _word("nvidia_key", f"nvapi-{URLSAFE}{{60,}}"),
    _word("pinecone_key", r"pcsk_\w{50,}"),
    token("langsmith_key", rf"lsv2_(?:pt|sk)_{ALNUM}{{32}}\w*"),
    _apart("brave_key", f"BSA{URLSAFE}{{24,40}}"),
    _prefixed("cartesia_key", "sk_car_", r"\w", 20),
    _prefixed("cerebras_key", "csk-", ALNUM, 40),
    _prefixed("devin_key", "apk_user_|apk_", BASE64, 72),
    _prefixed("devin_key", "cog_", ALNUM, 48),
    _prefixed("elevenlabs_key", "sk_", HEX, 48),
    _prefixed("llama_cloud_key", "llx-", ALNUM, 40),
    _prefixed("runpod_key", "rpa_", ALNUM, 40),
    _prefixed("together_key", "tgp_v1_", URLSAFE, 40),
    _prefixed("wandb_key", "wandb_v1_", r"\w", 40),
    # Clouds
    Rule("aws_access_key", f"{WORD_START}(?P<found>{AWS_KEY_ID}){WORD_END}", issued, AWS_KEY_ID),
    token("aws_bedrock_key", f"ABSKQmVkcm9ja0FQSUtleS{BASE64}{{40,}}"),
    _apart("aws_bedrock_key", f"ABSK{BASE64}{{100,}}"),
    _prefixed("aws_bedrock_key", "bedrock-api-key-", BASE64, 28),
    token("google_api_key", f"AIzaSy{URLSAFE}{{33,}}"),
    _word("google_api_key", f"AIza{URLSAFE}{{35,}}"),
    _prefixed("google_api_key", r"AQ\.A", URLSAFE, 40),
    token("google_oauth", f"GOCSPX-{URLSAFE}{{28,}}"),
    _word("google_oauth", rf"ya29\.(?:[a-z]\.)?{URLSAFE}{{30,}}"),
    _prefixed("google_oauth", "1//0", URLSAFE, 90),
    _word("azure_key", r"[\w~.-]{3}\dQ~[\w~.-]{29,}[\w~-]", "Q~", scrambled),
    _word("azure_key", f"{ALNUM}{{52}}JQQJ99{ALNUM}{{26,}}", "JQQJ99"),
    token("digitalocean_token", f"do[opr]_v1_{HEX}{{64,}}"),
    _apart("alibaba_key", f"LTAI{ALNUM}{{16,22}}"),
    _prefixed("cloudflare_token", "cf(?:ut|at|k)_", ALNUM, 40),
    _prefixed("cloudflare_token", rf"v1\.0-{HEX}{{24}}-", HEX, 100),
    _prefixed("deno_token", "dd[po]_", ALNUM, 36),
    _apart("exoscale_key", f"EXO{ALNUM}{{24,30}}"),
    _prefixed("fly_token", "fo1_", URLSAFE, 40),
    _word("fly_token", rf"(?:FlyV1 |fm[12][ar]?_)[\w+/=,-]{{90,}}{_ANY_BASE64}"),
    _prefixed("heroku_key", "HRKU-", URLSAFE, 36),
    _prefixed("openshift_token", "sha256~", URLSAFE, 43),
    _prefixed("render_key", "rnd_", ALNUM, 28),
    _prefixed("scalingo_token", "tk-us-", URLSAFE, 40),
    _prefixed("tailscale_key", "tskey-[a-z]+-", URLSAFE, 20),
    _prefixed("upcloud_token", "ucat_", ALNUM, 24),
    _prefixed("val_town_token", "vtwn_", URLSAFE, 20),
    _prefixed("vercel_token", "vc[aikpr]_", URLSAFE, 48),
    # Data
    _word("databricks_token", rf"dapi{HEX}{{32,}}(?:-\d)?"),
    _prefixed("supabase_key", "sbp_", URLSAFE, 40),
    token("supabase_key", f"sbp_{HEX}{{40,}}|sb_secret_{URLSAFE}{{30,}}"),
    _word("airtable_token", rf"pat{ALNUM}{{14}}\.{HEX}{{64,}}", rf"{WORD_START}pat{ALNUM}{{14}}\."),
    _prefixed("apify_token", "apify_api_", ALNUM, 32),
    _prefixed("astra_token", f"AstraCS:(?:{ALNUM}+:)?", ALNUM, 20),
    _apart("clickhouse_key", f"4b1d{ALNUM}{{38}}"),
    _prefixed("cockroach_key", "CCDB1_", r"\w", 60),
    _prefixed("elastic_key", "essu_", _ANY_BASE64, 60),
    _word("maxmind_key", rf"{ALNUM}{{6}}_{ALNUM}{{29}}_mmk", "_mmk"),
    _prefixed("mongodb_secret", "mdb_sa_sk_", URLSAFE, 32),
    _prefixed("neon_key", "napi_", ALNUM, 48),
    _word("planetscale_token", r"pscale_(?:tkn|oauth|pw)_[\w=.-]{30,}[\w=-]"),
    _prefixed("prefect_key", "pn[ub]_", ALNUM, 36),
    _apart("tableau_token", f"[0-9A-Za-z+/]{{22}}==:{ALNUM}{{32}}", "==:"),
    # Code
    token("github_token", rf"gh[pousr]_{ALNUM}{{36,}}|github_pat_\w{{40,}}"),
    token(
        "gitlab_token",
        rf"gl(?:pat|ptt|dt|rtr?|cbt|oas|ft|ffct|imt|agent|soat|wt)-{URLSAFE}{{20,}}"
        r"(?:(?:\.\w\w)?\.[0-9a-z]{9,})?",
    ),
    _word(
        "gitlab_token", r"incoming\+[\w.-]+-(?:issue(?:-\d+)?|merge-request)@", confirm=scrambled
    ),
    _prefixed("gitlab_token", "GR1348941|_gitlab_session=", URLSAFE, 20),
    token("atlassian_token", "AT[AC]TT3[0-9A-Za-z_=-]{60,}"),
    _apart("atlassian_token", "ATAT[0-9A-Za-z_=-]{100,}"),
    _prefixed("atlassian_token", "BBDC-", BASE64, 32),
    token("npm_token", f"npm_{ALNUM}{{36,}}"),
    token("pypi_token", f"pypi-AgE{URLSAFE}{{50,}}"),
    token("rubygems_key", f"rubygems_{HEX}{{48,}}"),
    token("docker_token", f"dckr_[po]at_{URLSAFE}{{27,}}"),
    _prefixed("docker_token", "SWMTKN-1-|SWMKEY-1-", _ANY_BASE64, 40),
    _apart("artifactory_token", f"AKCp{ALNUM}{{64,72}}|cmVmd{ALNUM}{{59}}"),
    _prefixed("buildkite_token", "bk(?:ua|a[ajr]|ct|pa?t|ps)_", URLSAFE, 40),
    _prefixed("circleci_token", "CCI(?:PAT|PRJ)_", r"\w", 48),
    _prefixed("clojars_token", "CLOJARS_", ALNUM, 60),
    _prefixed("cloudsmith_key", "csa_", ALNUM, 36),
    _prefixed("configcat_key", "configcat-sdk-1/", r"[\w/-]", 45),
    _word("devcycle_key", f"dvc_server_{URLSAFE}{{8,}}"),
    _word("harness_key", rf"[ps]at\.{URLSAFE}{{22}}\.{ALNUM}{{24}}\.{ALNUM}{{20,}}"),
    _prefixed("infracost_key", "ico-", ALNUM, 32),
    _word("ionic_token", f"ion_{ALNUM}{{40,}}", f"{WORD_START}ion_{ALNUM}{{40}}", scrambled),
    _prefixed("mergify_key", "mergify_application_key_", URLSAFE, 32),
    _apart("nuget_key", "oy2[0-9a-z]{43}"),
    _apart("octopus_key", "API-[0-9A-Z]{26,32}"),
    _prefixed("postman_key", "PMAK-", "[0-9A-Fa-f-]", 56),
    _prefixed("pulumi_token", "pul-", HEX, 40),
    _prefixed("readme_key", "rdme_", ALNUM, 64),
    _prefixed("sonar_token", "sq[upa]_", HEX, 40),
    _prefixed("sourcegraph_token", f"sgp_(?:{ALNUM}+_)?", "[0-9A-Fa-f]", 40),
    _word("terraform_token", rf"{ALNUM}{{14}}\.atlasv1\.[\w=-]{{60,}}", r"\.atlasv1\."),
    _prefixed("thunderstore_token", "tss_", URLSAFE, 20),
    # Security
    _word("vault_token", rf"hv[sbr]\.{URLSAFE}{{24,}}"),
    _apart("vault_token", rf"s\.{ALNUM}{{24}}", rf"(?:\b|\\[nt])s\.{ALNUM}{{24}}"),
    _prefixed("aikido_token", "AIK_(?:CI|SECRET)_", ALNUM, 20),
    _word("authress_key", rf"(?:sc|ext|scauth|authress)_\w+\.\w+\.acc[\w-]+\.{_ANY_BASE64}{{30,}}"),
    _prefixed("doppler_token", r"dp\.(?:[cps]t|sa|said|scim|audit)\.(?:[\w-]+\.)?", ALNUM, 40),
    _prefixed("onepassword_key", "ops_eyJ", _ANY_BASE64, 100),
    _word(
        "onepassword_key",
        "A3-[0-9A-Z]{6}-[0-9A-Z]{6}-?[0-9A-Z]{5}(?:-[0-9A-Z]{5}){3}",
        confirm=scrambled,
    ),
    _prefixed("onfido_token", r"api_live(?:_us|_ca)?\.", URLSAFE, 20),
    _prefixed("persona_key", "persona_production_", URLSAFE, 20),
    _prefixed("proof_key", "prf_", URLSAFE, 20),
    _prefixed("unkey_key", "unkey_", ALNUM, 20),
    _prefixed("zuplo_key", "zpka_", r"\w", 40),
    # Monitoring
    _prefixed("dynatrace_token", rf"dt0[a-z]\d\d\.{ALNUM}+\.", ALNUM, 64),
    _prefixed("grafana_token", "glc_|eyJrIjoi", BASE64, 32),
    _prefixed("grafana_token", "glsa_", r"\w", 40),
    _prefixed("new_relic_key", "NRAK-|NRII-", URLSAFE, 27),
    _prefixed("posthog_key", "phx_", URLSAFE, 40),
    _prefixed("rootly_key", "rootly_", HEX, 64),
    _prefixed("samsara_token", "samsara_api_", ALNUM, 24),
    _prefixed("segment_token", "sgp_", ALNUM, 64),
    _prefixed("sentry_token", "sntry[a-z]_", _ANY_BASE64, 60),
    _prefixed("wakatime_key", "waka_", "[0-9A-Za-z-]", 36),
    # Commerce
    _word("stripe_key", f"[sr]k_(?:live|test|prod)_{ALNUM}{{16,}}"),
    _prefixed("stripe_key", "[sr]k_(?:live|test|prod)_", ALNUM, 10),
    token("stripe_key", f"whsec_{BASE64}{{32,}}"),
    token("square_token", f"sq0(?:atp|csp)-{URLSAFE}{{22,}}"),
    _apart("square_token", f"EAAA{URLSAFE}{{22,60}}"),
    token("shopify_token", "shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32,}"),
    _prefixed("asaas_key", r"\$aact_", _ANY_BASE64, 24),
    _prefixed("duffel_token", "duffel_(?:live|test)_", _ANY_BASE64, 40),
    _prefixed("easypost_key", "EZ[AT]K", ALNUM, 54),
    _word("flutterwave_key", f"FLWSECK(?:_TEST)?-{ALNUM}{{12,}}(?:-X)?"),
    _prefixed("mercury_token", "mercury_production_", r"\w", 48),
    _prefixed("paddle_key", "pdl_(?:live|sdbx)_apikey_", r"\w", 48),
    _prefixed("polar_token", "polar_[op]?at_", URLSAFE, 20),
    _prefixed("ramp_secret", "ramp_sec_", ALNUM, 40),
    _word("settlemint_token", f"sm_[aps]at_{ALNUM}{{16,}}"),
    _prefixed("shippo_token", "shippo_(?:live|test)_", ALNUM, 40),
    _prefixed("xendit_key", "xnd_(?:production|development)_", ALNUM, 48),
    # Messaging
    token("slack_token", r"(?:xoxe\.)?(?:xox[abcepors]|xapp)-\d+-[0-9A-Za-z-]{16,}"),
    _prefixed("slack_token", r"xox[ar]-(?:\d-)?", ALNUM, 8),
    _prefixed("slack_token", "xoxd-", r"[\w+/=%-]", 60),
    token(
        "slack_webhook",
        r"(?:https?://)?hooks\.slack\.com/(?:services|workflows|triggers)/[\w+/]{24,}",
    ),
    token(
        "discord_webhook",
        rf"https?://(?:\w+\.)?discord(?:app)?\.com/api/webhooks/\d+/{URLSAFE}{{40,}}",
    ),
    _word(
        "discord_token",
        rf"[MNO]{ALNUM}{{23,27}}\.{URLSAFE}{{6}}\.{URLSAFE}{{27,}}",
        rf"{WORD_START}[MNO]{ALNUM}{{23,27}}\.",
    ),
    Rule(
        "teams_webhook",
        r"https://[\w-]+\.webhook\.office\.com/webhookb2/[\w@-]+/IncomingWebhook/\w{32}/[\w/-]+",
        scrambled,
    ),
    token("telegram_token", rf"\d{{8,12}}:AA{URLSAFE}{{32,}}", f":AA{URLSAFE}{{32}}"),
    _word("twilio_key", r"SK[0-9a-fA-F]{32}\b"),
    token("sendgrid_key", rf"SG\.{URLSAFE}{{22}}\.{URLSAFE}{{43,}}"),
    _word("sendgrid_key", r"SG\.[\w=.-]{64,}[\w=-]", confirm=scrambled),
    _word("mailchimp_key", rf"{HEX}{{32}}-us\d\d?\b", r"-us\d"),
    _prefixed("brevo_key", "x(?:key|smtp)sib-", "[0-9A-Za-z-]", 64),
    _word("gc_notify_key", rf"(?:ApiKey-v1 +)?gcntfy-\w+-{_UUID}-{_UUID}"),
    _prefixed("mailersend_token", r"mlsn\.", ALNUM, 30),
    _prefixed("nylas_key", "nyk_(?:v0_)?", ALNUM, 60),
    _prefixed("onesignal_key", "os_v2_(?:app|org)_", ALNUM, 80),
    _word(
        "resend_key",
        f"re_{ALNUM}{{8}}_{ALNUM}{{24,}}",
        f"{WORD_START}re_{ALNUM}{{8}}_{ALNUM}{{24}}",
        scrambled,
    ),
    # Applications
    _word("notion_token", f"ntn_{ALNUM}{{40,}}"),
    token("linear_key", f"lin_api_{ALNUM}{{40,}}"),
    _prefixed("adobe_secret", "p8e-", URLSAFE, 32),
    _prefixed("canva_secret", "cnvca", URLSAFE, 48),
    _apart("facebook_token", f"EAA[B-Z]{ALNUM}{{100,}}"),
    _word(
        "facebook_token", rf"\d{{15,16}}[|%]{URLSAFE}{{27,}}", rf"\d[|%]{URLSAFE}{{27}}", scrambled
    ),
    _prefixed("figma_token", "figd_", URLSAFE, 36),
    _prefixed("frameio_token", "fio-u-", _ANY_BASE64, 60),
    _prefixed("intra42_secret", "s-s4t2(?:ud|af)-", ALNUM, 64),
    _prefixed("lichess_token", "lip_", r"\w", 16),
    _prefixed("miro_token", "eyJtaXJv", URLSAFE, 30),
    _prefixed("pinterest_token", "pin[ar]_", URLSAFE, 20),
    _prefixed("redirect_pizza_token", "rpa_", ALNUM, 30),
    _word("salesforce_token", rf"00{ALNUM}{{13}}![\w.-]{{78,}}[\w-]", r"![\w.-]{78}"),
    _prefixed("typeform_token", "tfp_", r"\w", 48),
    _word("workato_token", rf"wrka[a-z]*-eyJ{URLSAFE}+\.{URLSAFE}+\.{URLSAFE}{{16,}}"),
)
