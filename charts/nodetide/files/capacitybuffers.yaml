apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: CapacityBuffer
    listKind: CapacityBufferList
    plural: capacitybuffers
    singular: capacitybuffer
    shortNames: [cb]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns: &columns
        - {name: Strategy, type: string, jsonPath: .spec.provisioningStrategy}
        - {name: PodTemplate, type: string, jsonPath: .status.podTemplateRef.name}
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: ConditionsType, type: string, jsonPath: ".status.conditions[*].type"}
        - {name: ConditionsStatus, type: string, jsonPath: ".status.conditions[*].status"}
        - {name: ConditionsReason, type: string, jsonPath: ".status.conditions[*].reason"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: >-
            Room that the autoscaler keeps free on nodes, measured in pods of one shape.
            No pod is created: any real pod may take the room, and it is then refilled.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which pods to keep room for, and how many.
              type: object
              x-kubernetes-validations:
                - rule: "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)"
                  message: podTemplateRef needs a size; add replicas or limits
                - rule: "!(has(self.podTemplateRef) && has(self.scalableRef))"
                  message: podTemplateRef and scalableRef exclude each other; remove one
              properties:
                provisioningStrategy:
                  description: >-
                    Who serves this buffer. Nodetide serves the default and leaves any other
                    value to other controllers.
                  type: string
                  default: buffer.x-k8s.io/active-capacity
                podTemplateRef:
                  description: Take the pods' shape from a PodTemplate in this namespace.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, minLength: 1}
                scalableRef:
                  description: >-
                    Take the pods' shape from a workload in this namespace: a Job, or any kind
                    whose scale subresource gives a selector.
                  type: object
                  required: [kind, name]
                  properties:
                    apiGroup:
                      description: For example "apps". Leave it out for the core group.
                      type: string
                    kind: {type: string, minLength: 1}
                    name: {type: string, minLength: 1}
                replicas:
                  description: Keep room for this many pods. Beside percentage, the larger wins.
                  type: integer
                  format: int32
                  minimum: 0
                percentage:
                  description: >-
                    Keep room for this share of the workload's replicas, rounded up.
                    Read only with scalableRef.
                  type: integer
                  format: int32
                  minimum: 0
                limits:
                  description: >-
                    The most that the pods may request together, by resource. With no other
                    size, the buffer holds as many pods as these amounts allow.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
            status:
              description: What the spec comes to at present.
              type: object
              properties:
                provisioningStrategy:
                  description: The strategy under which this status was written.
                  type: string
                podTemplateRef:
                  description: The PodTemplate, owned by this buffer, that holds the pods' shape.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, minLength: 1}
                podTemplateGeneration:
                  description: The generation of that PodTemplate which replicas was computed for.
                  type: integer
                  format: int64
                replicas:
                  description: >-
                    How many pods room is wanted for, after limits and ResourceQuotas.
                    The nodes for them may not exist yet.
                  type: integer
                  format: int32
                conditions:
                  description: >-
                    ReadyForProvisioning, Provisioning, LimitedByQuotas and
                    EventDrivenReconciliation.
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
                        description: The buffer's generation that this condition speaks of.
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
