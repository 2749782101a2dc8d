"""Tables (CSV, Arrow, Parquet) read into batches."""
