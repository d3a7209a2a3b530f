"""A real control plane on loopback with simulated machines, for the demo, tests and benchmarks."""
