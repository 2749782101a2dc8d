"""`tricklefit consume`: from a Kafka topic to a model, exactly once."""
