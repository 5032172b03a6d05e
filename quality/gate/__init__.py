"""Whether the evidence lets a release go."""
