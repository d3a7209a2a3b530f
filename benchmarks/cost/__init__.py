"""What the nodes cost that an autoscaler buys: `python -m benchmarks.cost`."""
