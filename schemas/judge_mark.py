"""How our own judges' calls are recognised when a proxy or a tracer sends them back to us."""

# It is in the first message of every judge prompt. Grading such a call would make a loop.
JUDGE_MARK = "[vetoline-judge]"
