"""Every dataset's current snapshot, kept in step with the store."""
