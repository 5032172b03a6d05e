# The changes of decision that are meant, for "vetoline compare --approved". For example:
#
# - cases: [day-31]
#   was: pass
#   now: fail
#   rationale: The old rubric let a refund through a day after the window.
