"""One reader for each file format, behind the interface in `files.source`."""
