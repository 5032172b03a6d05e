"""Whether the graders can be trusted, and whether a release may go."""
