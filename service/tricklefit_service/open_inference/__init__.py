"""The Open Inference Protocol (KServe's V2), translated to and from the service's own bodies and replies."""
