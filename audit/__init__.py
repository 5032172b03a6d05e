"""Keeps and proves history: explain, replay, shadow runs, retries and archives."""
