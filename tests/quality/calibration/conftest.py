import pytest

from support.in_process import InProcess


@pytest.fixture
def project(tmp_path):
    return InProcess(tmp_path)
