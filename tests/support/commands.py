"""Runs `vetoline` as a user does: in a process of its own, in a project folder."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "vetoline.cli"]


def clean_environment(**extra):
    """Without the developer's own settings, so that no test can reach a real service."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("VETOLINE_", "OPENAI_"))}
    return {**inherited, **extra}


def wait_until(condition, timeout_s=60):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s"
        time.sleep(0.1)
    return value


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Project:
    """A folder of the user's files. `env` goes to every command."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {}
        self._started = []

    def write(self, name, content):
        """Text as it is; a list, for a `.jsonl` name, as JSON lines; anything else as JSON."""
        if name.endswith(".jsonl") and isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = self.folder / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def use_judge(self, server):
        self.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test-key"}

    def run(self, *args, exits=0, input=None):
        done = subprocess.run(
            [*COMMAND, *map(str, args)],
            cwd=self.folder,
            env=clean_environment(**self.env),
            input=input or "",
            capture_output=True,
            text=True,
        )
        assert done.returncode == exits, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args, exits=0):
        return json.loads(self.run(*args, "--json", exits=exits).stdout)

    def lines(self, name):
        return json_lines((self.folder / name).read_text())

    def start(self, *args):
        log_path = self.folder / f"process-{len(self._started)}.log"
        self._started.append(Running(args, self.folder, self.env, log_path))
        return self._started[-1]

    def serve(self, *args):
        """A worker that has its partitions."""
        return self.start("serve", *args).wait_for("Ready")

    def close(self):
        for running in self._started:
            running.kill()


class Running:
    def __init__(self, args, folder, env, log_path):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *map(str, args)],
                cwd=folder,
                env=clean_environment(**env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self._log_path.read_text()

    def wait_for(self, text, timeout_s=90):
        wait_until(lambda: text in self.output or self.process.poll() is not None, timeout_s)
        assert text in self.output, self.output
        return self

    def stop(self):
        """SIGTERM; returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()
