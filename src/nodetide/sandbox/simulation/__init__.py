"""Stand-ins for Cluster API's controllers, for machines and for kubelets. `simulator` joins them."""
