"""Files in and out. DuckDB and Arrow are large, so the modules that use them are imported on first use."""
