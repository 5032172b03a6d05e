"""Runs graders on cases in order to test the graders. None of it is a run."""
