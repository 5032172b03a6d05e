"""Finds secrets and personal data, and replaces them with markers."""

from .markers import MARKER
from .masker import CaseMasker, Finder, Finding, Masker

__all__ = ["MARKER", "CaseMasker", "Finder", "Finding", "Masker"]
