apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacityquotas.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Cluster
  names:
    kind: CapacityQuota
    listKind: CapacityQuotaList
    plural: capacityquotas
    singular: capacityquota
    shortNames: [cq]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns: &columns
        - {name: Limits, type: string, jsonPath: .spec.limits.resources}
        - {name: Used, type: string, jsonPath: .status.used.resources}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="cluster-autoscaler.kubernetes.io/valid")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: >-
            A ceiling on what some of the cluster's nodes add up to. The autoscaler adds no node that would
            cross it, and removes none on its account.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [limits]
              properties:
                selector:
                  description: The nodes that count, by their labels. Without it, all do.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      description: Labels that a node must have, with these values.
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      description: Further conditions, all of which must hold.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator:
                            description: In, NotIn, Exists or DoesNotExist.
                            type: string
                          values:
                            description: For In and NotIn alone.
                            type: array
                            x-kubernetes-list-type: atomic
                            items: {type: string}
                limits:
                  type: object
                  required: [resources]
                  properties:
                    resources:
                      description: >-
                        The most capacity that those nodes may have together, in whole numbers. A key is
                        nodes, cpu, memory, another resource of a node, or a GPU type.
                      type: object
                      maxProperties: 20
                      additionalProperties: &quantity
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-validations:
                        - rule: self.all(name, size(name) < 64)
                          message: a key may have 63 characters at most
                        - rule: >-
                            self.all(name, type(self[name]) == string
                            ? !self[name].startsWith('-') && quantity(self[name]).isInteger()
                            : self[name] >= 0)
                          message: a limit must be a whole number from 0 up
            status:
              type: object
              properties:
                observedGeneration:
                  description: The quota's generation that this status speaks of.
                  type: integer
                  format: int64
                used:
                  type: object
                  required: [resources]
                  properties:
                    resources:
                      description: What the selected nodes that exist add up to, for each key that is limited.
                      type: object
                      additionalProperties: *quantity
                conditions:
                  description: cluster-autoscaler.kubernetes.io/valid and Reconciled.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type:
                        type: string
                        maxLength: 316
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      status:
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        description: The cause in one word, for programs.
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      message:
                        description: The cause, for people. May be empty.
                        type: string
                        maxLength: 32768
                      lastTransitionTime:
                        description: When status last changed.
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The quota's generation that this condition speaks of.
                        type: integer
                        format: int64
                        minimum: 0
    - name: v1alpha1
      served: true
      storage: false
      deprecated: true
      subresources:
        status: {}
      additionalPrinterColumns: *columns
      schema: *schema
