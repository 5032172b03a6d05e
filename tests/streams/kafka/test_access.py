"""TLS, SASL and topic rights, on a real secured listener."""

import asyncio
import re
import shutil
import uuid
from base64 import urlsafe_b64decode
from contextlib import aclosing
from itertools import cycle
from urllib.parse import parse_qs, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from support.contracts import CHECKS, output, write_contract
from support.grading import PLANTED_KEY
from support.history import sound_history
from support.parts import require
from support.secured_broker import PASSWORD, USER, SecuredBroker
from support.token_server import TokenServer
from vetoline.schemas.errors import UserError
from vetoline.schemas.jsontext import dumps
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.local import missing_program
from vetoline.streams.kafka.log import KafkaLog
from vetoline.streams.kafka.publisher import ProducerRecord
from vetoline.streams.kafka.topics import ensure_topics, read_layout

pytestmark = pytest.mark.kafka

LOGINS = [
    ("SSL", None),
    ("SASL_SSL", None),
    ("SASL_SSL", "SCRAM-SHA-256"),
    ("SASL_SSL", "SCRAM-SHA-512"),
    ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
]
BY_OWNER = ("--owner", "support-lead", "--reason", "Checked.")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    require(missing_program() or (None if shutil.which("openssl") else "OpenSSL"))
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:10]}"


def open_log(secured, prefix):
    cluster = Cluster(secured.address, prefix, plaintext=True)
    return KafkaLog(cluster, asyncio.run(ensure_topics(cluster, 1)))


def test_every_command_works_with_the_documented_rights_and_shows_no_password(
    project, secured, prefix
):
    secured.grant("Topic", f"{prefix}.", "Create", "Read", "Write")
    secured.grant("Group", f"{prefix}.", "Read")
    write_contract(project, CHECKS)
    logins, shown = cycle(LOGINS), []

    def next_login():
        project.env = {**secured.login(*next(logins)), "VETOLINE_PREFIX": prefix}

    def run(*args, exits=0):
        next_login()
        done = project.run(*args, exits=exits)
        shown.append(done.stdout + done.stderr)
        return done.stdout

    def start(*args):
        next_login()
        return project.start(*args)

    rows = [output("ok"), output("leak", PLANTED_KEY)]
    run("send", project.write("a.jsonl", rows), "--partitions", 1)
    # Faust has a login of its own to make, so a worker joins its group in each way.
    roles = ("intake", "checks", "resolver", "monitor", "judges")
    workers = [start("serve", "--role", role) for role in roles]
    for worker in workers:
        worker.wait_for("Ready")
    log = open_log(secured, prefix)
    sound_history(log, rows)

    assert "leak" in run("tail", "dispositions", "--from-start", "--idle", 0.2)
    assert "secret_scan" in run("explain", "leak")
    assert "secret_scan" in run("report")
    run("gate", exits=1)
    run("override", "leak", "--to", "pass", *BY_OWNER, "--evidence", "A ticket.")
    run("label", "ok", "--as", "pass", "--by", "support-lead")
    assert "support-lead" in run("labels")
    run("freeze", *BY_OWNER)
    run("unfreeze", *BY_OWNER)
    run("retry")
    run("replay")
    run("archive", "archive")
    console = start("console", "--port", 0).wait_for("http://")
    address = re.search(r"http://\S+", console.output)[0]
    assert build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(address).status == 200
    assert sound_history(log, rows).latest()["leak"].disposition == "pass"

    for running in (*workers, console):
        running.process.terminate()
    assert [worker.process.wait(60) for worker in workers] == [0] * len(workers)

    async def published():
        return [r.value for topic in Topic async for some in log.read_raw(topic) for r in some]

    files = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    everything = [*files, *asyncio.run(published()), *map(str.encode, shown)]
    assert [data for data in everything if PASSWORD.encode() in data] == []


@pytest.mark.parametrize(
    ("login", "changes", "cure"),
    [
        (("SASL_SSL", None), {"PASSWORD": "wrong"}, "refused the login"),
        (("SASL_SSL", "SCRAM-SHA-512"), {"PASSWORD": "wrong"}, "refused the login"),
        (("SASL_SSL", None), {"PASSWORD": ""}, "SASL needs"),
        (("SASL_SSL", None), {"CA_FILE": ""}, "certificate that is not trusted"),
        (("SASL_SSL", None), {"CA_FILE": "absent.pem"}, "is missing"),
        (("SASL_PLAINTEXT", "PLAIN"), {}, "does not take PLAIN"),
        # Without being asked by name, it never sends a password in clear.
        (("SASL_PLAINTEXT", "SCRAM-SHA-256"), {"SECURITY_PROTOCOL": ""}, "SECURITY_PROTOCOL"),
        (("SASL_SSL", None), {"USERNAME": "", "CA_FILE": ""}, "SECURITY_PROTOCOL"),
        (("SASL_SSL", None), {"USERNAME": ""}, "VETOLINE_KAFKA_USERNAME"),
        (("SSL", None), {"CERT_FILE": ""}, "CERT_FILE"),
        (("SSL", None), {"KEY_PASSWORD": ""}, "KEY_PASSWORD"),
        (("SSL", None), {"USERNAME": "a", "PASSWORD": PASSWORD}, "takes no SASL login"),
    ],
)
def test_a_wrong_login_names_its_cure(secured, monkeypatch, login, changes, cure):
    variables = secured.login(*login) | {f"VETOLINE_KAFKA_{k}": v for k, v in changes.items()}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=cure) as refusal:
        asyncio.run(read_layout(Cluster(variables["VETOLINE_KAFKA"])))
    assert PASSWORD not in str(refusal.value)


@pytest.fixture
def tokens():
    with TokenServer(USER, PASSWORD) as server:
        yield server


def with_oauth(secured, tokens):
    more = {"VETOLINE_KAFKA_TOKEN_URL": tokens.url, "VETOLINE_KAFKA_SCOPE": "kafka"}
    return secured.login("SASL_PLAINTEXT") | more


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return Cluster(variables["VETOLINE_KAFKA"])


def test_a_worker_outlasts_its_oauth_token_and_an_outage_of_the_token_server(
    project, secured, prefix, tokens
):
    secured.grant("Topic", f"{prefix}.", "Read", "Write")
    secured.grant("Group", f"{prefix}.", "Read")
    write_contract(project, CHECKS)
    log, rows = open_log(secured, prefix), [output("leak", PLANTED_KEY)]
    project.env = with_oauth(secured, tokens) | {"VETOLINE_PREFIX": prefix}
    project.env["VETOLINE_KAFKA_SASL_EXTENSIONS"] = "logicalCluster=lkc-1"
    tokens.lifetime_s = 4
    worker = project.serve("--role=intake", "--role=checks", "--role=resolver")
    tokens.is_down = True
    worker.wait_for("Kafka does not answer")
    tokens.is_down, tokens.lifetime_s = False, 3600

    async def send():
        async with aclosing(log):
            await log.publisher.send(Topic.OUTPUTS, [ProducerRecord(None, dumps(rows[0]))])

    asyncio.run(send())
    assert sound_history(log, rows).latest()["leak"].vetoed
    assert worker.stop() == 0
    assert not [x for x in (PASSWORD, "Traceback", *tokens.issued) if x in worker.output]


@pytest.mark.parametrize(
    ("changes", "cure"),
    [
        ({"PASSWORD": "wrong"}, "answered 401 invalid_client"),
        ({"SCOPE": "other"}, "refused the token"),
        ({"TOKEN_URL": "http://login.example/token"}, "must begin with https://"),
        ({"SASL_EXTENSIONS": "lkc-1"}, "NAME=VALUE"),
        # Without being asked by name, it never sends a token in clear.
        ({"SECURITY_PROTOCOL": ""}, "SECURITY_PROTOCOL"),
    ],
)
def test_a_wrong_oauth_login_names_its_cure(secured, tokens, monkeypatch, changes, cure):
    changes = {f"VETOLINE_KAFKA_{name}": value for name, value in changes.items()}
    with pytest.raises(UserError, match=cure) as refusal:
        asyncio.run(read_layout(set_variables(monkeypatch, with_oauth(secured, tokens) | changes)))
    assert PASSWORD not in str(refusal.value)


def test_aws_iam_offers_a_request_signed_for_the_brokers_region(secured, monkeypatch, tmp_path):
    """No broker here can check such a token, so the real one refuses it. Nothing calls AWS."""
    made_up = {"AWS_ACCESS_KEY_ID": "MADEUP", "AWS_SECRET_ACCESS_KEY": PASSWORD}
    made_up |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "eu-west-1"}
    made_up |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], f"{tmp_path}/no")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    cluster = set_variables(monkeypatch, secured.login("SASL_PLAINTEXT", "AWS_MSK_IAM") | made_up)
    with pytest.raises(UserError, match="refused the token.*kafka-cluster:Connect"):
        asyncio.run(read_layout(cluster))

    monkeypatch.delenv("VETOLINE_KAFKA_SECURITY_PROTOCOL")
    monkeypatch.delenv("VETOLINE_KAFKA_USERNAME")
    login = Cluster("b-1.name.abc.c2.kafka.us-east-2.amazonaws.com:9098").login
    assert (login["security_protocol"], login["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    token = asyncio.run(login["sasl_oauth_token_provider"].token())
    signed = parse_qs(urlsplit(urlsafe_b64decode(token + "==").decode()).query)
    assert signed["Action"] == ["kafka-cluster:Connect"]
    scope = r"MADEUP/\d{8}/us-east-2/kafka-cluster/aws4_request"
    assert re.fullmatch(scope, signed["X-Amz-Credential"][0]) and signed["X-Amz-Signature"]


def test_a_missing_right_is_named(project, secured, prefix):
    project.env = {**secured.login("SASL_SSL"), "VETOLINE_PREFIX": prefix}
    write_contract(project, CHECKS)
    send = ("send", project.write("a.jsonl", [output("a")]))
    assert "right to create topics" in project.run(*send, exits=2).stderr
    open_log(secured, prefix)
    secured.grant("Topic", f"{prefix}.", "Describe")
    assert "right to write" in project.run(*send, exits=2).stderr
    secured.grant("Topic", f"{prefix}.", "Write")
    project.run(*send)
    tail = ("tail", "outputs", "--from-start", "--idle", 30)
    assert "does not let this login read" in project.run(*tail, exits=2).stderr
    secured.grant("Topic", f"{prefix}.", "Read")
    assert "Grant Read on that group" in project.run("serve", "--role=checks", exits=2).stderr
