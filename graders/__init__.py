"""One case in, one grade out: checks, judges, templates and masking."""
