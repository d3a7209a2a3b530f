"""The minor versions of Kubernetes at which the scheduler's answers changed."""

import re

UNSTATED = 36
"""Input that does not tell its version is judged as by this one."""

SKIPS_BROKEN_POOLS = 35
"""An incomplete or invalid pool offers no device, and no longer fails a pod on every node."""
TRIES_WHOLE_FALLBACKS = 36
"""A fallback that asks for all devices no longer borrows from the first alternative."""
COUNTS_PORTWORX = 36
"""Portworx volumes count whether or not the node says that it has migrated."""
SUMS_BEFORE_PEAK = 37
"""A resized pod holds the largest of its sums, and no longer the sum of each container's largest."""
EXACT_NAMESPACE_SELECTORS = 37
"""An affinity term's namespace selector that only excludes no longer covers every namespace."""
NOMINATES_GATED_PODS = 37
"""A gated pod holds the node that it is nominated for."""
SERVES_TAINT_RULES = 37
"""DeviceTaintRules are served and obeyed without a feature gate."""


def parse_minor(text: str) -> int:
    """It reads `1.37`, `v1.37.2` and `v1.37.2-eks-1`. Raises ValueError."""
    if not (match := re.match(r"v?1\.([0-9]{1,3})(?![0-9])", text.strip())):
        raise ValueError("use a version of Kubernetes, such as 1.37")
    return int(match[1])
