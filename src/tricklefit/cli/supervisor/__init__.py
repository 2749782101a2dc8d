"""What `tricklefit up` runs: a private Redis, the workers and the service, as one system."""
