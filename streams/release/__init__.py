"""Reads from the log what the gate and reports rest on; and freezes."""
