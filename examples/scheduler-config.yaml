# Give the same file to kube-scheduler as --config, and to Nodetide as --scheduler-config-file.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints:
            - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
  - schedulerName: batch
    plugins:
      multiPoint:
        disabled: [{name: NodePorts}]
    pluginConfig:
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions: [{key: pool, operator: In, values: [batch]}]
      - name: NodeResourcesFit
        args:
          ignoredResourceGroups: [licence.example.com]
