"""Says which of two versions of an application is better."""
