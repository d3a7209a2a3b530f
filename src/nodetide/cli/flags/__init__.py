"""The flags of `nodetide run`, which are the Cluster Autoscaler's."""
