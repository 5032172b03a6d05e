"""Tests graders against people's labels."""
