"""Controllers for the custom resources through which users ask for capacity."""
