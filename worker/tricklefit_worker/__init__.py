"""The worker: takes a model's turn, learns from its queue and commits."""
