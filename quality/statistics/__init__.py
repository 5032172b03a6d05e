"""Intervals, agreement and change detection. Nothing here knows of cases."""
