"""Watches the measurement itself, and raises alerts. `watch.py` is its pure core."""
