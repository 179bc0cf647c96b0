"""The process that listens: sockets, workers and the HTTP protocol."""
