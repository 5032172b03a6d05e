"""What commands print and write: tables, JSON and report files."""
