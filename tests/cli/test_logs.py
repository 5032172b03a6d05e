import json
import subprocess
import sys

from support.grading import PLANTED_KEY

SCRIPT = """
import logging, sys
from vetoline.cli.logs import log_to_stderr
log_to_stderr(as_json=True)
try:
    raise ValueError(sys.argv[1])
except ValueError:
    logging.getLogger("vetoline").exception("It broke.", extra={"fields": {"key": sys.argv[2]}})
"""


def test_a_line_is_json_with_no_secret_and_no_exceptions_message():
    command = [sys.executable, "-c", SCRIPT, "what a customer wrote", PLANTED_KEY]
    logged = subprocess.run(command, capture_output=True, text=True).stderr
    line = json.loads(logged)
    assert line["level"] == "error" and line["key"].startswith("[MASKED")
    assert "ValueError" in line["message"] and "customer" not in logged
