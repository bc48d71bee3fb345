apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Kiln, plural: kilns}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          metadata: {type: object, properties: {name: {type: string, maxLength: 10}}}
          status: {type: object, properties: {phase: {type: string}}}
          spec:
            type: object
            properties:
              fuel: {type: string, enum: [gas, wood]}
              heat: {type: integer, minimum: 0, maximum: 1300, multipleOf: 10}
              ratio:
                type: number
                minimum: 0
                exclusiveMinimum: true
                x-kubernetes-validations: [{rule: self / 2.0 < 1.5}]
              share: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              code: {type: string, pattern: '^k-\d+$'}
              title: {type: string, minLength: 1, maxLength: 3}
              notes: {type: object, maxProperties: 2, additionalProperties: {type: string}}
              glazes: {type: array, maxItems: 3, items: {type: string}, x-kubernetes-list-type: set}
              shelves:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name, level]
                items:
                  type: object
                  required: [name, level]
                  properties: {name: {type: string}, level: {type: integer, default: 0}}
              extra:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties: {known: {type: object}}
              loose: {type: array, items: {type: object}, x-kubernetes-preserve-unknown-fields: true}
              door:
                type: object
                properties: {left: {type: boolean}, right: {type: boolean}}
                oneOf: [{required: [left]}, {required: [right]}]
              address: {type: string, anyOf: [{format: ipv4}, {format: ipv6}]}
              owner: {type: string, allOf: [{minLength: 2}], not: {enum: [root]}}
              job: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
              range:
                type: object
                properties:
                  low: {type: integer}
                  high: {type: integer, default: 10}
                  step-size: {type: integer, default: 1}
                  namespace: {type: string, default: a}
                  unit: {type: string}
                x-kubernetes-validations:
                - {rule: self.low <= self.high, message: low must not exceed high}
                - {rule: self.step__dash__size > 0}
                - {rule: self.__namespace__ != 'system'}
                - {rule: "self.?unit.orValue('C') == 'C'"}
              soak: {type: string, format: duration, x-kubernetes-validations: [{rule: self <= duration('24h')}]}
              serial: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: self != oldSelf}]}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - name: v1alpha1
    served: false
    storage: false
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
