"""The report: rates by grader, clause and slice, and what is waiting."""
