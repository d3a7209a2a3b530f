"""The loop, and the actuators that carry out a Plan."""
