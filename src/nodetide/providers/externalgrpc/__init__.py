"""Any cloud behind a server of the Cluster Autoscaler's external gRPC protocol."""
