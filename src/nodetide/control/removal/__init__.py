"""Taking a node out of the cluster: taint, check, drain, delete."""
