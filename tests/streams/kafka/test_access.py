"""TLS, SASL and topic rights, on a real secured listener."""

import asyncio
import re
import shutil
import uuid
from itertools import cycle
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from support.contracts import CHECKS, output, write_contract
from support.grading import PLANTED_KEY
from support.history import sound_history
from support.parts import require
from support.secured_broker import PASSWORD, SecuredBroker
from vetoline.schemas.errors import UserError
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.local import missing_program
from vetoline.streams.kafka.log import KafkaLog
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
