"""Nodetide, a Kubernetes node autoscaler."""

__version__ = "0.1.0"
