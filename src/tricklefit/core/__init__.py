"""Learning, without I/O: features, rules, metrics and the state of a model."""
