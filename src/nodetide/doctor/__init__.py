"""Finding what would keep the autoscaler from working, and the fix for it. Nothing here changes a cluster.

Each check is a function from what was read to findings. The provider brings its own, as `provider` says.
"""
