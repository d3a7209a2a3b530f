"""EC2 Auto Scaling groups, those of EKS managed node groups among them."""
