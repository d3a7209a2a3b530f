"""Every claim of a pod must exist, and be bound or waiting for this pod."""

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.storage import ClaimRef


class UsableClaims(Rule):
    def concerns(self, pod: Pod) -> bool:
        return pod.shape.has_volumes

    def check(self, pod: Pod, verdict: Verdict) -> None:
        for volume in pod.volumes:
            if isinstance(volume, ClaimRef) and (fault := self._fault(pod, volume)):
                verdict.refuse(True, fault)
                return

    def _fault(self, pod: Pod, reference: ClaimRef) -> str:
        claim = self.catalog.claims.get(reference.key)
        named = f'persistentvolumeclaim "{reference.key.partition("/")[2]}"'
        if claim is None:
            if reference.ephemeral:
                return f"waiting for ephemeral volume controller to create the {named}"
            return f"{named} not found"
        if claim.fault:
            return f"{named} {claim.fault}"
        if reference.ephemeral and claim.owner_uid != pod.uid:
            return f"{named} was not created for this pod"
        if not claim.bound and not self.catalog.waits_for_consumer(claim):
            return "pod has unbound immediate PersistentVolumeClaims"
        if claim.bound and claim.volume_name not in self.catalog.volumes:
            return f'persistentvolume "{claim.volume_name}" not found'
        return ""
