"""`--dry-run` decides as usual, beside an autoscaler that acts or with none, and writes nothing."""
