# A cluster with one node, whose queue has 6 of its 8 cpu in use.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: batch-1, creationTimestamp: "2026-01-05T09:00:00Z"}
    status:
      allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
      nodeInfo: {kubeletVersion: v1.34.3}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: kueue-manager-config, namespace: kueue-system}
    data:
      controller_manager_config.yaml: "integrations: {frameworks: [batch/job]}"
  - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: on-demand}}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: research}
    spec:
      namespaceSelector: {}
      resourceGroups:
        - coveredResources: [cpu]
          flavors: [{name: on-demand, resources: [{name: cpu, nominalQuota: "8"}]}]
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
    metadata: {name: main, namespace: default}
    spec: {clusterQueue: research}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: rayjob-tune
      namespace: default
      ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: tune, controller: true}]
    spec: {queueName: main, podSets: [{name: main, count: 3}]}
    status:
      admission:
        clusterQueue: research
        podSetAssignments: [{name: main, count: 3, flavors: {cpu: on-demand}, resourceUsage: {cpu: "6"}}]
      conditions: [{type: Admitted, status: "True"}]
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: align, namespace: default, labels: {kueue.x-k8s.io/queue-name: main}}
    spec:
      suspend: true
      parallelism: 4
      template: &align
        spec: {containers: [{name: align, resources: {requests: {cpu: "1"}}}]}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata:
      name: job-align
      namespace: default
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: align, controller: true}]
    spec: {queueName: main, podSets: [{name: main, count: 4, template: *align}]}
