"""Every claim of a pod must exist, and be bound or waiting for this pod."""

from nodetide.fit.rule import Rule
from nodetide.fit.verdict import Verdict
from nodetide.model.pod import Pod
from nodetide.model.reasons import Cause, RefusalReason
from nodetide.model.storage import ClaimRef


class UsableClaims(Rule):
    def concerns(self, pod: Pod) -> bool:
        return pod.shape.has_volumes

    def check(self, pod: Pod, verdict: Verdict) -> None:
        for volume in pod.volumes:
            if isinstance(volume, ClaimRef) and (fault := self._fault(pod, volume)):
                verdict.refuse(True, fault)
                return

    def _fault(self, pod: Pod, reference: ClaimRef) -> Cause | None:
        claim, name = self.storage.claim(reference), reference.key.partition("/")[2]
        if claim is None:
            if reference.ephemeral:
                return Cause(RefusalReason.CLAIM_NOT_CREATED, name)
            return Cause(RefusalReason.CLAIM_UNUSABLE, name, "not found")
        if claim.fault:
            return Cause(RefusalReason.CLAIM_UNUSABLE, name, claim.fault)
        if reference.ephemeral and claim.owner_uid != pod.uid:
            return Cause(RefusalReason.CLAIM_UNUSABLE, name, "was not created for this pod")
        if not claim.bound and not self.storage.waits_for_consumer(claim):
            return Cause(RefusalReason.CLAIM_UNBOUND)
        if claim.bound and claim.volume_name not in self.storage.volumes:
            return Cause(RefusalReason.VOLUME_NOT_FOUND, claim.volume_name)
        return None
