"""Node groups backed by Cluster API."""
