"""Reading Kubernetes JSON into the model, keeping only what a decision needs."""
