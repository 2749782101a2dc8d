"""Request bodies read into batches."""
