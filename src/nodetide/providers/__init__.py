"""Where node groups come from, and how they are resized."""
