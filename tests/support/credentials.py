"""A made-up credential for each built-in rule, built here so that no file holds one."""

import random
from base64 import b64encode
from string import ascii_letters, ascii_uppercase, digits

ALNUM = ascii_letters + digits
HEX = "0123456789abcdef"
URLSAFE = ALNUM + "_-"
BASE64 = ALNUM + "+/"
DASHES = "-" * 5

_random = random.Random(7)


def chars(count, alphabet=ALNUM):
    return "".join(_random.choices(alphabet, k=count))


def pem(label="RSA PRIVATE KEY", headers=""):
    body = "\n".join([*(chars(64, BASE64) for _ in range(6)), chars(10) + "=="])
    return f"{DASHES}BEGIN {label}{DASHES}\n{headers}{body}\n{DASHES}END {label}{DASHES}"


AWS_KEY_ID = "AKIA" + chars(16, ascii_uppercase + "234567")

# The kind, what must come before it, the secret, and what must come after it.
SECRETS = [
    *(
        (kind, "", secret, "")
        for kind, secret in [
            ("openai_key", "sk-proj-" + chars(156, URLSAFE)),
            ("openai_key", "sk-svcacct-" + chars(40)),
            ("openai_key", "sk-" + chars(48)),
            ("anthropic_key", "sk-ant-api03-" + chars(93, URLSAFE) + "AA"),
            ("openrouter_key", "sk-or-v1-" + chars(64, HEX)),
            ("langfuse_key", "sk-lf-" + "-".join(chars(n, HEX) for n in (8, 4, 4, 4, 12))),
            ("huggingface_token", "hf_" + chars(34, ascii_letters)),
            ("groq_key", "gsk_" + chars(52)),
            ("xai_key", "xai-" + chars(80)),
            ("perplexity_key", "pplx-" + chars(48)),
            ("replicate_token", "r8_" + chars(37)),
            ("nvidia_key", "nvapi-" + chars(64, URLSAFE)),
            ("pinecone_key", f"pcsk_{chars(6)}_{chars(63)}"),
            ("langsmith_key", f"lsv2_pt_{chars(32, HEX)}_{chars(10, HEX)}"),
            ("aws_access_key", AWS_KEY_ID),
            ("aws_bedrock_key", "ABSK" + b64encode(f"BedrockAPIKey-{chars(82)}".encode()).decode()),
            ("google_api_key", "AIzaSy" + chars(33, URLSAFE)),
            ("google_oauth", "GOCSPX-" + chars(28)),
            ("google_oauth", "ya29." + chars(120, URLSAFE)),
            ("azure_key", f"{chars(3)}8Q~{chars(34)}"),
            ("azure_key", f"{chars(52)}JQQJ99{chars(26)}"),
            ("digitalocean_token", "dop_v1_" + chars(64, HEX)),
            ("databricks_token", "dapi" + chars(32, HEX)),
            ("vault_token", "hvs." + chars(90, URLSAFE)),
            ("supabase_key", "sbp_" + chars(40, HEX)),
            ("github_token", "ghp_" + chars(36)),
            ("github_token", f"github_pat_{chars(22)}_{chars(59)}"),
            ("gitlab_token", "glpat-" + chars(20)),
            ("atlassian_token", "ATATT3x" + chars(180, URLSAFE)),
            ("npm_token", "npm_" + chars(36)),
            ("pypi_token", "pypi-AgE" + chars(150, URLSAFE)),
            ("rubygems_key", "rubygems_" + chars(48, HEX)),
            ("docker_token", "dckr_pat_" + chars(27)),
            ("stripe_key", "sk_live_" + chars(24)),
            ("stripe_key", "whsec_" + chars(32)),
            ("square_token", "sq0csp-" + chars(43)),
            ("shopify_token", "shpat_" + chars(32, HEX)),
            ("slack_token", f"xoxb-{chars(12, digits)}-{chars(13, digits)}-{chars(24)}"),
            ("slack_webhook", f"https://hooks.slack.com/services/T01/B02/{chars(24)}"),
            ("discord_webhook", f"https://discord.com/api/webhooks/12/{chars(68, URLSAFE)}"),
            ("discord_token", f"M{chars(25)}.{chars(6)}.{chars(38)}"),
            ("telegram_token", f"{chars(10, digits)}:AA{chars(33)}"),
            ("twilio_key", "SK" + chars(32, HEX)),
            ("sendgrid_key", f"SG.{chars(22)}.{chars(43)}"),
            ("mailchimp_key", chars(32, HEX) + "-us14"),
            ("notion_token", "ntn_" + chars(46)),
            ("linear_key", "lin_api_" + chars(40)),
            ("jwt", f"eyJ{chars(33)}.eyJ{chars(70)}.{chars(43, URLSAFE)}"),
            ("private_key", pem()),
            ("private_key", pem("OPENSSH PRIVATE KEY").replace("\n", "\r\n")),
            ("private_key", pem("PRIVATE KEY").replace("\n", " ")),
            ("private_key", pem("EC PRIVATE KEY").replace("\n", "\n> ")),
            ("private_key", pem("PGP PRIVATE KEY BLOCK", "Version: 2\n\n")),
            ("private_key", pem(headers="Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n")),
            ("private_key", pem()[:232]),
            ("private_key", pem()[50:]),
        ]
    ),
    ("aws_secret_key", "aws_secret_access_key = ", chars(40, BASE64), ""),
    ("aws_secret_key", '"SecretAccessKey":\n  "', chars(40, BASE64), '"'),
    ("aws_session_token", "AWS_SESSION_TOKEN=", chars(300, BASE64), ""),
    ("azure_key", "AccountName=shop;AccountKey=", chars(86, BASE64) + "==", ";"),
    ("url_password", "postgres://app:", "hunter2", "@db.internal:5432/shop"),
    ("url_password", "redis://:", "p@ssw0rd!", "@10.0.0.1"),
    ("url_password", "amqp://app:", "k/9+Zé", "@queue"),
    ("authorization", "Authorization: Bearer ", chars(40, HEX), ""),
    ("authorization", "Authorization: Basic ", b64encode(b"ann:" + b"hunter2").decode(), ""),
    ("named_secret", "MISTRAL_API_KEY=", chars(32, HEX), ""),
]
