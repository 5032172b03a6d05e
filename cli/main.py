"""The `vetoline` command. A new command is a module in `commands/` and a line here."""

import errno
import gc
import io
import logging
import os
import sqlite3
import sys
from importlib import import_module

import click

from ..schemas.errors import UserError
from .exits import BAD_USAGE, BUG, INTERRUPTED

# The summaries are here so that `--help` need import none of the commands.
_BY_JOB = {
    "Start": {
        "demo": "Grade the starter project's traffic; it needs no key or broker.",
        "init": "Write the starter project.",
        "check": "Validate graders and policy, and try them against a file.",
        "schema": "Print the JSON Schema of a graders or policy file.",
        "grade": "Grade the outputs or traces in files.",
    },
    "See what went wrong": {
        "explain": "Show what each grader saw and which clause decided.",
        "failures": "Group the failing cases by what went wrong.",
        "report": "Show rates by grader, clause and slice.",
        "console": "Serve the review pages.",
        "export": "Write decisions, grades, labels and feedback as Parquet.",
    },
    "Review": {
        "override": "Put a person's disposition in place of the policy's.",
        "label": "Record a person's verdict on one criterion of a case.",
        "labels": "List people's labels, or export them as a cases file.",
        "feedback": "Attach an end user's thumb, rating or comment to a case.",
    },
    "Decide on a release": {
        "compare": "Say which version is better; try new graders or policy.",
        "gate": "Say whether a release may go.",
        "calibrate": "Test graders and policy against people's labels.",
        "freeze": "Shut the gate until a person lifts the freeze.",
        "unfreeze": "Lift a freeze.",
    },
    "Grade live traffic": {
        "kafka": "Run a local Apache Kafka.",
        "serve": "Run workers on Kafka.",
        "send": "Put the outputs in files on Kafka.",
        "tail": "Print a topic's records as JSON lines.",
    },
    "Look after the log": {
        "retry": "Grade incomplete cases again, or send dead letters again.",
        "replay": "Decide again from the log, or shadow another policy.",
        "archive": "Export the log as Avro container files.",
        "erase": "Remove one person's text.",
        "retention": "Set how long cases are kept.",
    },
}
COMMANDS = [name for summaries in _BY_JOB.values() for name in summaries]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f".commands.{cmd_name}", __package__), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, summaries in _BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), text) for name, text in summaries.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            from ..graders.masking import Masker

            error.message = Masker().text(error.message)
            raise
        except KeyboardInterrupt:
            # click would exit with 1, which here means that a check does not hold.
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="vetoline")
def vetoline() -> None:
    """Grade what language models and agents say and do, under a versioned veto policy.

    \b
    Example:
      vetoline init my-project && cd my-project/agent
      vetoline grade traces.jsonl
    """


def main() -> None:
    # A batch is thousands of live objects with no cycles, which the default would scan often.
    gc.set_threshold(50_000)
    # They log each failed attempt to reach a broker; we say that once, in our own words.
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # Where the terminal's encoding lacks a character, the result still matters more.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        vetoline(prog_name="vetoline")
    except UserError as error:
        _fail(str(error), BAD_USAGE)
    except sqlite3.OperationalError as error:
        _fail(f"The store failed: {error}. Mend that and run it again; it resumes.", BAD_USAGE)
    except sqlite3.DatabaseError as error:
        _fail(f"The store is damaged: {error}. Restore it from a copy.", BAD_USAGE)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        cure = " Make room and run it again." if error.errno == errno.ENOSPC else ""
        _fail(f"{where}{error.strerror or error}.{cure}", BAD_USAGE)
    except Exception:
        import traceback

        _fail(traceback.format_exc(), BUG)


def _fail(message: str, code: int) -> None:
    from ..graders.masking import Masker
    from ..reporting.wording import printable

    click.echo(printable(Masker().text(message)), err=True)
    sys.exit(code)
