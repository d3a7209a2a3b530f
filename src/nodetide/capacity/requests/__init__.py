"""ProvisioningRequests: room for a set of pods, answered in the request's conditions.

The conditions are the only state. A request's stage, its booking and its next try are all read from them,
so that any leader goes on where another stopped.

Without I/O: objects, lifecycle, consumers, answers. With it: statuses, and service, which the loop sees.
"""
