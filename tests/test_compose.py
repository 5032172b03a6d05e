"""No Docker engine is needed: Compose validates the file, and its commands run on a real broker."""

import json
import shlex
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from support.commands import clean_environment, wait_until
from support.parts import require
from vetoline.graders.yamltext import parse_yaml
from vetoline.streams.kafka.local import free_port

ROOT = Path(__file__).parent.parent
TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="module")
def services():
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    found = shutil.which(program[0]) and subprocess.run([*program, "version"]).returncode == 0
    require(None if found else "Docker Compose")
    env = clean_environment(VETOLINE_TOKEN=TOKEN)
    config = subprocess.check_output([*program, "config"], cwd=ROOT, env=env, text=True)
    return parse_yaml(config)["services"]


def test_every_service_is_watched_restarted_and_kept_on_loopback(services):
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert service["restart"] == "unless-stopped"
        assert all("127.0.0.1" in json.dumps(port) for port in service.get("ports", []))


def test_its_commands_grade_a_posted_output_and_pass_their_health_checks(services, project, topics):
    shutil.copytree(ROOT / "cli/starter", project.folder, dirs_exist_ok=True)
    ports = {name: str(free_port()) for name in ("intake", "worker", "console")}
    for name, port in ports.items():
        service = services[name]

        def local(text, port=port):
            return text.replace("0.0.0.0", "127.0.0.1").replace("4318", port).replace("8340", port)

        command = service["command"]
        words = shlex.split(command) if isinstance(command, str) else command
        project.env = {k: v for k, v in service["environment"].items() if v} | topics.env
        project.start(*map(local, words))
        check = [sys.executable, *map(local, service["healthcheck"]["test"][2:])]
        wait_until(lambda check=check: subprocess.run(check, capture_output=True).returncode == 0)

    request = urllib.request.Request(
        f"http://127.0.0.1:{ports['intake']}/v1/outputs",
        (project.folder / "traffic.jsonl").read_bytes(),
        {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"},
    )
    urllib.request.urlopen(request).close()
    assert wait_until(lambda: topics.decisions().get("leaked-key")).vetoed
