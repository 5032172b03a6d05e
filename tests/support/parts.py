"""Real parts that a machine may lack."""

import os

import pytest


def require(missing):
    """`missing` names what is absent, if anything. CI must have it all; elsewhere, skip."""
    if missing and os.environ.get("CI"):
        pytest.fail(f"{missing} is not installed")
    if missing:
        pytest.skip(f"{missing} is not installed")
