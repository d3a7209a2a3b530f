"""CapacityBuffers: spare room, measured in pods that are never created.

A buffer's status is the only link between the two halves. The controller turns a spec into a count and a
managed PodTemplate; injection turns those into a Demand, whoever wrote them.

Without I/O: objects, templates, workloads, newest_pods, sizing, resource_quotas, status, injection.
With it: cache, stores, target_watches, dry_run, resolver, reconciler, and service, which the loop sees.
"""
