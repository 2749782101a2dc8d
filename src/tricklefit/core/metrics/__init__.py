"""Metrics of the predictions made before each sample was learned, in bounded memory."""
