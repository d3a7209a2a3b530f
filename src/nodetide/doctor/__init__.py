"""Finding what would keep the autoscaler from working, and the fix for it. Nothing here changes a cluster.

`sites` connects, `fleet` and `evidence` read, and each check is a function from what was read to findings.
"""
