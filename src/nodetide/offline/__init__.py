"""One decision outside the loop, on a cluster that is read once, on a snapshot, or on files.

Objects come from `live` or from files, and gather in an `inventory`. `scenario` lays the files over the
cluster as the API server and its controllers would, and hands the result to the planner that `run` uses.
"""
