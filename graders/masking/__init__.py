"""Finds secrets and personal data, and replaces them with markers."""

from .masker import MARKER, Finder, Finding, Masker

__all__ = ["MARKER", "Finder", "Finding", "Masker"]
