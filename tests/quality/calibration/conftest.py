from subprocess import CompletedProcess

import pytest

from support.commands import Project
from support.gating import Release
from vetoline.cli.exits import BAD_USAGE
from vetoline.schemas.errors import UserError


class InProcess(Project):
    """These tests run over a hundred commands, and each process would load scipy and openai."""

    def run(self, *args, exits=0):
        try:
            done = Release(self).run(*args, exits=[exits])
        except UserError as error:
            assert exits == BAD_USAGE, error
            return CompletedProcess(args, exits, "", str(error))
        return CompletedProcess(args, exits, done.stdout, done.stderr)


@pytest.fixture
def project(tmp_path):
    return InProcess(tmp_path)
