"""What operators see of a Plan: Events, metrics, the status ConfigMap and logs."""
