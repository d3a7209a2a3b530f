"""The record of pods that were still on a Node when its Machine's deletion began.

Cluster API then drains the Node itself, which would hide an autoscaler that had not.
"""

from nodetide.kube.client import Json
from nodetide.sandbox.simulation.instances import Instances, needs_draining
from nodetide.sandbox.simulation.kubelets import STAY_TERMINATING, Kubelets
from nodetide.sandbox.simulation.objects import annotations_of, is_deleting, key_of, name_of
from nodetide.sandbox.simulation.reconciling import Cache


def record_undrained_pods(machines: Cache, kubelets: Kubelets, instances: Instances) -> None:
    def on_pod(pod: Json) -> None:
        instance = instances.by_name.get(pod["spec"].get("nodeName", ""))
        # Any other terminating pod ends in a moment, and may be gone already for all that the cache knows.
        stays = not is_deleting(pod) or STAY_TERMINATING in annotations_of(pod)
        if instance and instance.is_deleting and stays and needs_draining(pod):
            instance.undrained.add(key_of(pod))

    def on_machine(machine: Json) -> None:
        instance = instances.by_name.get(name_of(machine))
        if instance and is_deleting(machine) and not instance.is_deleting:
            instance.is_deleting = True
            for pod in kubelets.pods_on(instance.name):
                on_pod(pod)

    kubelets.pods.on_change(on_pod)
    machines.on_change(on_machine)
