"""A project whose commands run in this process, which saves loading scipy and openai each time."""

from subprocess import CompletedProcess

from vetoline.cli.exits import BAD_USAGE
from vetoline.schemas.errors import UserError

from .commands import Project
from .gating import Release


class InProcess(Project):
    def run(self, *args, exits=0):
        try:
            done = Release(self).run(*args, exits=[exits])
        except UserError as error:
            assert exits == BAD_USAGE, error
            return CompletedProcess(args, exits, "", str(error))
        return CompletedProcess(args, exits, done.stdout, done.stderr)
