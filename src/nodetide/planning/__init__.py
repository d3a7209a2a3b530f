"""From a snapshot to a Plan. No I/O: time and randomness come in as arguments."""
