"""Changes to a live model: its features, its classes and its challenger."""
