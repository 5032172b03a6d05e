"""The stages, each written once as a function from records to records, for both hosts."""
