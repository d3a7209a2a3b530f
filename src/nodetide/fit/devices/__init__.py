"""Dynamic resource allocation: what exists, what selectors say of it, and who gets which device."""
