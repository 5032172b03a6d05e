"""Proves, exports and mends what the log holds: replay, archives, bundles and retries."""
