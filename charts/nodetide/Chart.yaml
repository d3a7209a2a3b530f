apiVersion: v2
name: nodetide
description: A Kubernetes node autoscaler for Cluster API that takes the Cluster Autoscaler chart's values
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [autoscaling, cluster-api]
