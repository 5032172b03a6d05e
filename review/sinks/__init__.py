"""Feeds reviews, decisions and alerts to other tools."""
