"""Talking to a Kubernetes API server, and reading its objects into the model."""
