"""The cases of a report as Parquet tables."""
