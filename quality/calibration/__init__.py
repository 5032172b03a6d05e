"""Graders against people's labels, and old graders against new."""
