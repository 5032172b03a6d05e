"""What is stored: the records, their Avro schemas and their codec."""
