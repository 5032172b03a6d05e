"""Files to records: JSON, sheets, workbooks and Parquet."""
