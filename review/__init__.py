"""People's work on cases: overrides, labels, and the sinks that carry reviews to other tools."""
