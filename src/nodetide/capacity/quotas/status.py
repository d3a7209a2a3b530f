"""What a quota's status should say."""

from nodetide.capacity.conditions import Condition, find, upsert
from nodetide.capacity.quotas.objects import Amounts, QuotaObject, Status
from nodetide.model.quantity import CPU
from nodetide.model.quotas import NODES, InvalidQuota, QuotaUse

VALID = "cluster-autoscaler.kubernetes.io/valid"
VALID_AT_ALPHA = "Valid"
RECONCILED = "Reconciled"

_BINARY_SUFFIXES = ("Ki", "Mi", "Gi", "Ti", "Pi")


def status_of(found: QuotaObject, verdict: QuotaUse | InvalidQuota, now: float, *, alpha: bool) -> Status:
    """The condition that tells validity was renamed after v1alpha1. Where the old one is, it is kept true."""
    if isinstance(verdict, InvalidQuota):
        used = None
        validity = "ValidationFailed", f"The quota limits nothing: {verdict.why}"
        reconciled = Condition(RECONCILED, "False", "ReconciliationFailed", "The quota is not valid")
    else:
        used = Amounts({name: _quantity(name, amount) for name, amount in verdict.used.items()})
        validity = "ValidationSucceeded", "The quota is valid"
        reconciled = Condition(RECONCILED, "True", "ReconciliationSucceeded", "Its nodes have been counted")
    conditions = found.status.conditions
    kinds = (VALID, VALID_AT_ALPHA) if alpha or find(conditions, VALID_AT_ALPHA) else (VALID,)
    for condition in (*(Condition(kind, reconciled.status, *validity) for kind in kinds), reconciled):
        conditions = upsert(conditions, condition, found.metadata.generation, now)
    return Status(used, conditions)


def _quantity(resource: str, amount: int) -> str:
    """Exact, and spelt as Kubernetes would."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    suffix = ""
    for larger in _BINARY_SUFFIXES if resource != NODES and amount >= 2**20 else ():
        if amount % 1024:
            break
        amount, suffix = amount // 1024, larger
    return f"{amount}{suffix}"
