"""Finds secrets and personal data, and replaces them with markers."""

from .masker import Finder, Finding, Masker

__all__ = ["Finder", "Finding", "Masker"]
