"""Watches the measurement itself: decisions in, alerts out. No I/O and no clock."""
