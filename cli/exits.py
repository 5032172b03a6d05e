"""Exit codes. A failing case is a result, and exits 0."""

DOES_NOT_HOLD = 1
BAD_USAGE = 2
INCOMPLETE = 3
BUG = 70
INTERRUPTED = 130
