"""Tricklefit: models that keep learning from a stream of labelled samples."""
