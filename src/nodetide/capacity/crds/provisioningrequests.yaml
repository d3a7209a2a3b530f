apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: ProvisioningRequest
    listKind: ProvisioningRequestList
    plural: provisioningrequests
    singular: provisioningrequest
    shortNames: [provreq, provreqs]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns: &columns
        - {name: Class, type: string, jsonPath: .spec.provisioningClassName, priority: 1}
        - {name: Provisioned, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioned")].status'}
        - {name: BookingExpired, type: string, jsonPath: '.status.conditions[?(@.type=="BookingExpired")].status'}
        - {name: Failed, type: string, jsonPath: '.status.conditions[?(@.type=="Failed")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: >-
            Asks the autoscaler for room for a set of pods: for all of them or for none. The answer is in the
            conditions.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: It cannot be changed. Delete the request and create another.
              type: object
              required: [podSets, provisioningClassName]
              properties:
                provisioningClassName:
                  description: >-
                    check-capacity.autoscaling.x-k8s.io looks for room and adds no node.
                    best-effort-atomic-scale-up.autoscaling.x-k8s.io adds the nodes that are missing.
                    Any other class is for another controller.
                  type: string
                  maxLength: 253
                  pattern: &name ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  x-kubernetes-validations: &fixed
                    - rule: self == oldSelf
                      message: this field is immutable
                podSets:
                  description: The pods, as a number of each shape.
                  type: array
                  minItems: 1
                  maxItems: 32
                  x-kubernetes-validations: *fixed
                  items:
                    type: object
                    required: [count, podTemplateRef]
                    properties:
                      count:
                        type: integer
                        format: int32
                        minimum: 1
                      podTemplateRef:
                        description: A PodTemplate in the request's namespace.
                        type: object
                        required: [name]
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: *name
                parameters:
                  description: Settings of the class, such as noRetry, processorInstance and ValidUntilSeconds.
                  type: object
                  maxProperties: 100
                  x-kubernetes-validations: *fixed
                  additionalProperties:
                    type: string
                    maxLength: 255
            status:
              type: object
              properties:
                provisioningClassDetails:
                  description: What the controller of another class has to tell.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: string
                    maxLength: 32768
                conditions:
                  description: Accepted, Provisioned, BookingExpired and Failed.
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
                        description: The request's generation that this condition speaks of.
                        type: integer
                        format: int64
                        minimum: 0
    - name: v1beta1
      served: true
      storage: false
      deprecated: true
      subresources:
        status: {}
      additionalPrinterColumns: *columns
      schema: *schema
