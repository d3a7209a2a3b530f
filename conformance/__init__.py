"""Runs the tests' scenarios under Cluster API's real manager. See docs/conformance.md."""
