"""A made-up credential for each built-in rule, built here so that no file holds one."""

import random
import re
from base64 import b64encode
from string import ascii_letters, ascii_uppercase, digits

ALNUM = ascii_letters + digits
HEX = "0123456789abcdef"
URLSAFE = ALNUM + "_-"
BASE64 = ALNUM + "+/"
CAPITALS = ascii_uppercase + digits
DASHES = "-" * 5

_random = random.Random(7)


def chars(count, alphabet=ALNUM):
    return "".join(_random.choices(alphabet, k=count))


def pem(label="RSA PRIVATE KEY", headers=""):
    body = "\n".join([*(chars(64, BASE64) for _ in range(6)), chars(10) + "=="])
    return f"{DASHES}BEGIN {label}{DASHES}\n{headers}{body}\n{DASHES}END {label}{DASHES}"


def made_up(form):
    """Fills each "{40h}" with that many random characters of the alphabet "h"."""
    alphabets = {"": ALNUM, "h": HEX, "u": URLSAFE, "b": BASE64, "c": CAPITALS, "d": digits}
    return re.sub(r"\{(\d+)(\w?)\}", lambda m: chars(int(m[1]), alphabets[m[2]]), form)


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

_FORMS = [
    ("minimax_key", "sk-api-{119u}"),
    ("litellm_key", "sk-{22u}"),
    ("brave_key", "BSA{28u}"),
    ("cartesia_key", "sk_car_{22}"),
    ("cerebras_key", "csk-{48}"),
    ("devin_key", "apk_user_{140b}"),
    ("elevenlabs_key", "sk_{48h}"),
    ("llama_cloud_key", "llx-{48}"),
    ("runpod_key", "rpa_{40c}{6}"),
    ("together_key", "tgp_v1_{43u}"),
    ("wandb_key", "wandb_v1_{27}_{49}"),
    ("aws_bedrock_key", "bedrock-api-key-{400b}=="),
    ("google_api_key", "AQ.Ab{48u}"),
    ("google_oauth", "1//0{99u}"),
    ("alibaba_key", "LTAI{20}"),
    ("cloudflare_token", "cfut_{40}{8h}"),
    ("deno_token", "ddp_{36}"),
    ("exoscale_key", "EXO{24h}"),
    ("fly_token", "FlyV1 fm2_{200b},fm2_{100b}"),
    ("heroku_key", "HRKU-AA{58u}"),
    ("openshift_token", "sha256~{43u}"),
    ("render_key", "rnd_{28}"),
    ("scalingo_token", "tk-us-{48u}"),
    ("tailscale_key", "tskey-auth-{17}-{32}"),
    ("upcloud_token", "ucat_{26c}"),
    ("val_town_token", "vtwn_{28}"),
    ("vercel_token", "vck_{56}"),
    ("airtable_token", "pat{14}.{64h}"),
    ("apify_token", "apify_api_{36}"),
    ("astra_token", "AstraCS:{24}:{64h}"),
    ("clickhouse_key", "4b1d{38}"),
    ("cockroach_key", "CCDB1_{22}_{40}"),
    ("elastic_key", "essu_{90}=="),
    ("maxmind_key", "{6}_{29}_mmk"),
    ("mongodb_secret", "mdb_sa_sk_{40u}"),
    ("neon_key", "napi_{64}"),
    ("planetscale_token", "pscale_pw_{43}"),
    ("prefect_key", "pnu_{36}"),
    ("tableau_token", "{22}==:{32}"),
    ("gitlab_token", "glagent-{50u}"),
    ("artifactory_token", "AKCp{69}"),
    ("buildkite_token", "bkua_{40h}"),
    ("circleci_token", "CCIPAT_{22}_{40h}"),
    ("clojars_token", "CLOJARS_{60h}"),
    ("cloudsmith_key", "csa_{30h}{6}"),
    ("configcat_key", "configcat-sdk-1/{22u}/{22u}"),
    ("devcycle_key", "dvc_server_{32h}_{7h}"),
    ("harness_key", "pat.{22u}.{24h}.{20}"),
    ("infracost_key", "ico-{32}"),
    ("ionic_token", "ion_{42}"),
    ("mergify_key", "mergify_application_key_{43u}"),
    ("nuget_key", "oy2{43h}"),
    ("octopus_key", "API-{26c}"),
    ("postman_key", "PMAK-{24h}-{34h}"),
    ("pulumi_token", "pul-{40h}"),
    ("readme_key", "rdme_{70h}"),
    ("sonar_token", "squ_{40h}"),
    ("sourcegraph_token", "sgp_{16h}_{40h}"),
    ("terraform_token", "{14}.atlasv1.{67}"),
    ("thunderstore_token", "tss_{38}"),
    ("aikido_token", "AIK_SECRET_{64}"),
    ("authress_key", "sc_{10}.{4}.acc_{12h}.{64}"),
    ("doppler_token", "dp.st.dev.{43}"),
    ("onepassword_key", "ops_eyJ{600}"),
    ("onepassword_key", "A3-{6c}-{6c}-{5c}-{5c}-{5c}-{5c}"),
    ("onfido_token", "api_live_us.{40u}"),
    ("persona_key", "persona_production_{32h}"),
    ("proof_key", "prf_{40}"),
    ("unkey_key", "unkey_{24}"),
    ("zuplo_key", "zpka_{32h}_{8h}"),
    ("dynatrace_token", "dt0c01.{24c}.{64c}"),
    ("grafana_token", "glsa_{32}_{8h}"),
    ("new_relic_key", "NRAK-{27c}"),
    ("posthog_key", "phx_{47}"),
    ("rootly_key", "rootly_{64h}"),
    ("samsara_token", "samsara_api_{30}"),
    ("segment_token", "sgp_{64}"),
    ("sentry_token", "sntryu_{64h}"),
    ("sentry_token", "sntrys_eyJ{120b}=_{43b}"),
    ("wakatime_key", "waka_{8h}-{4h}-{4h}-{4h}-{12h}"),
    ("asaas_key", "$aact_prod_{80}"),
    ("duffel_token", "duffel_live_{43u}"),
    ("easypost_key", "EZAK{54}"),
    ("flutterwave_key", "FLWSECK-{32h}-X"),
    ("mercury_token", "mercury_production_wma_{45}_yrucrem"),
    ("paddle_key", "pdl_live_apikey_{26h}_{22}_{3}"),
    ("polar_token", "polar_oat_{43}"),
    ("ramp_secret", "ramp_sec_{48}"),
    ("settlemint_token", "sm_pat_{16}"),
    ("shippo_token", "shippo_live_{40h}"),
    ("xendit_key", "xnd_production_{64}"),
    (
        "teams_webhook",
        "https://shop.webhook.office.com/webhookb2/{8h}@{8h}/IncomingWebhook/{32h}/{12h}",
    ),
    ("brevo_key", "xkeysib-{64h}-{16}"),
    ("gc_notify_key", "gcntfy-shop-{8h}-{4h}-{4h}-{4h}-{12h}-{8h}-{4h}-{4h}-{4h}-{12h}"),
    ("mailersend_token", "mlsn.{64h}"),
    ("nylas_key", "nyk_v0_{64}"),
    ("onesignal_key", "os_v2_app_{103}"),
    ("resend_key", "re_{8}_{24}"),
    ("adobe_secret", "p8e-{32}"),
    ("canva_secret", "cnvca{51u}"),
    ("facebook_token", "EAAG{180}"),
    ("figma_token", "figd_{40u}"),
    ("frameio_token", "fio-u-{64u}"),
    ("intra42_secret", "s-s4t2ud-{64h}"),
    ("lichess_token", "lip_{20}"),
    ("miro_token", "eyJtaXJv{30}_{27u}"),
    ("pinterest_token", "pina_{90c}"),
    ("redirect_pizza_token", "rpa_{30}"),
    ("salesforce_token", "00D{12}!{96}"),
    ("typeform_token", "tfp_{44}_{14}"),
    ("workato_token", "wrkaus-eyJ{30}.eyJ{60}.{86u}"),
    ("jwt", "ZXlKaGJHY2lPaU{160b}"),
]
SECRETS += [(kind, "", made_up(form), "") for kind, form in _FORMS]
SECRETS += [
    (kind, before, made_up(form), after)
    for kind, before, form, after in [
        ("azure_sas", "https://a.blob.example/b?sp=r&sig=", "{20}%2B{22}%3D", "&spr=https"),
        ("azure_sas", "https://a.example/run?sv=1.0&sig=", "{43u}", " "),
        ("authorization", "curl -s https://shop.example -u ann:", "hunter2", " -v"),
        ("authorization", "curl --user 'ann:", "{5}/{5}.{5}", "'"),
        ("authorization", "Authorization: Token ", "{40h}", ""),
        ("named_secret", "Server=db;Uid=app;Pwd=", "Summer2024!", ";Encrypt=yes"),
        ("named_secret", "Passwort: ", "{16}", ""),
        ("named_secret", "密码：", "{16}", ""),
        ("named_secret", "Пароль: ", "{16}", ""),
        ("named_secret", "DB_PASS=", "k/{6}.{6}#{3}", " "),
        ("named_secret", '"password": "', "{4};{4},{4}.", '"'),
        ("named_secret", "mysql --password ", "{12}", " shop"),
        ("named_secret", "<password>", "{12}", "</password>"),
        ("named_secret", "- name: JWT_SECRET\n  value: ", "{32}", ""),
        (
            "named_secret",
            "https://a.example?auth=no&q=" + "tea+" * 20 + "&api_key=",
            "{32}",
            "&n=1",
        ),
    ]
]
