"""An archive on disk: its manifest, its Avro files, and the `Log` that reads them."""
