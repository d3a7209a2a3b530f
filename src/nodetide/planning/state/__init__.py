"""The state of the cluster, built once for each decision and read by every phase."""
