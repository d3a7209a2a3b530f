"""The scheduler's filters, evaluated over columns of nodes. No I/O."""
