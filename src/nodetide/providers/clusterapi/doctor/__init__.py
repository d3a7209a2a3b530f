"""The checks of `nodetide doctor` that only Cluster API can make."""
