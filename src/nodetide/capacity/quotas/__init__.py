"""CapacityQuotas: limits on the nodes that a selector picks. The planner is what holds them."""
