"""Grades in, decision out. Nothing here does I/O or reads a clock."""
