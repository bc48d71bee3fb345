# The cluster behind --demo: what Kubernetes 1.34.3 holds, less the fields that no rule reads.
#
#   shop/checkout      selects a misspelt pool, and is deployed by Helm
#   shop/search        has a claim of a storage class that does not exist
#   shop/recommender   wants a third GPU, in a pool that has two
#   payments/refunds   is refused by Pod Security
#   data/redis         has its volume on db-3, which is cordoned
#   analytics/reports  is short of pods, which a quota refuses
#
# These two run, but would not come back:
#
#   payments/ledger    started before its namespace turned restricted
#   data/archiver      selects a label that its node has since lost
#
# Draining db-1 or db-2 would hang behind the budget shop/postgres. Draining web-2 would complete.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata: {name: analytics, labels: {kubernetes.io/metadata.name: analytics}}
  status: {phase: Active}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: analytics}}
- apiVersion: v1
  kind: Namespace
  metadata: {name: data, labels: {kubernetes.io/metadata.name: data}}
  status: {phase: Active}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: data}}
- apiVersion: v1
  kind: Namespace
  metadata: {name: default, labels: {kubernetes.io/metadata.name: default}}
  status: {phase: Active}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}
- apiVersion: v1
  kind: Namespace
  metadata: {name: kube-system, labels: {kubernetes.io/metadata.name: kube-system}}
  status: {phase: Active}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: kube-system}}
- apiVersion: v1
  kind: Namespace
  metadata: {name: payments, labels: {kubernetes.io/metadata.name: payments,
                                      pod-security.kubernetes.io/enforce: restricted}}
  status: {phase: Active}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: payments}}
- apiVersion: v1
  kind: Namespace
  metadata: {name: shop, labels: {kubernetes.io/metadata.name: shop}}
  status: {phase: Active}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}

# Nodes
- apiVersion: v1
  kind: Node
  metadata:
    name: web-1
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: web-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-a, pool: web}
  spec: {}
  status: &web-node
    capacity: &web-size {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi, pods: "110"}
    allocatable: *web-size
    nodeInfo: &node-info {kubeletVersion: v1.34.3, operatingSystem: linux, architecture: amd64}
    conditions: &healthy
    - {type: Ready, status: "True", reason: KubeletReady,
       lastTransitionTime: "2026-02-02T10:00:00Z", lastHeartbeatTime: "2026-03-10T09:39:00Z"}
- apiVersion: v1
  kind: Node
  metadata:
    name: web-2
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: web-2, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-b, pool: web}
  spec: {}
  status: *web-node
- apiVersion: v1
  kind: Node
  metadata:
    name: web-3
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: web-3, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-c, pool: web}
  spec: {}
  status: *web-node
- apiVersion: v1
  kind: Node
  metadata:
    name: db-1
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: db-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-a, pool: db}
  spec: {taints: [{key: dedicated, value: "db", effect: NoSchedule}]}
  status: &db-node
    capacity: &db-size {cpu: "8", memory: 32Gi, ephemeral-storage: 100Gi, pods: "110"}
    allocatable: *db-size
    nodeInfo: *node-info
    conditions: *healthy
- apiVersion: v1
  kind: Node
  metadata:
    name: db-2
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: db-2, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-b, pool: db}
  spec: {taints: [{key: dedicated, value: "db", effect: NoSchedule}]}
  status: *db-node
- apiVersion: v1
  kind: Node
  metadata:
    name: db-3
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: db-3, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-c, pool: db}
  spec:
    unschedulable: true
    taints:
    - {key: dedicated, value: "db", effect: NoSchedule}
    - {key: node.kubernetes.io/unschedulable, effect: NoSchedule, timeAdded: "2026-03-10T09:30:00Z"}
  status: *db-node
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1
    creationTimestamp: "2026-02-02T10:00:00Z"
    labels: {kubernetes.io/hostname: gpu-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64,
             topology.kubernetes.io/zone: zone-c, pool: gpu}
  spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}
  status:
    capacity: &gpu-size {cpu: "16", memory: 64Gi, ephemeral-storage: 100Gi, pods: "110", nvidia.com/gpu: "2"}
    allocatable: *gpu-size
    nodeInfo: *node-info
    conditions: *healthy

# Storage
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: local-ssd}
  provisioner: kubernetes.io/no-provisioner
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: standard}
  provisioner: disk.csi.example.com
  volumeBindingMode: WaitForFirstConsumer

# A healthy DaemonSet
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: log-agent
    namespace: kube-system
    uid: 9e5ece1f-0929-46d6-a1d2-112e05aa80a0
    creationTimestamp: "2026-03-04T14:20:00Z"
  spec:
    selector: {matchLabels: {app: log-agent}}
    template:
      metadata: {labels: {app: log-agent}}
      spec:
        containers: &log-agent-containers
        - name: log-agent
          image: log-agent:3.2
          resources: {requests: {cpu: 100m, memory: 128Mi}}
        tolerations: [{operator: Exists}]
  status: {currentNumberScheduled: 7, numberMisscheduled: 0, desiredNumberScheduled: 7, numberReady: 7,
           observedGeneration: 1, updatedNumberScheduled: 7, numberAvailable: 7}
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-2cd6q
    namespace: kube-system
    uid: 5d6a8fc3-0164-4c4e-a198-894814049ef9
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: &log-agent-labels {app: log-agent, controller-revision-hash: 7d74d748b9}
    ownerReferences: &log-agent-owner
    - {apiVersion: apps/v1, kind: DaemonSet, name: log-agent, controller: true,
       uid: 9e5ece1f-0929-46d6-a1d2-112e05aa80a0}
  spec:
    nodeName: web-1
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [web-1]}]}]}}}
  status: &running
    phase: Running
    qosClass: Burstable
    conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-03-04T14:20:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-03-04T14:20:00Z"}
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-7vbnq
    namespace: kube-system
    uid: 3243a1f2-7fbc-43fb-a1d9-fbcbabde623e
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *log-agent-labels
    ownerReferences: *log-agent-owner
  spec:
    nodeName: gpu-1
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [gpu-1]}]}]}}}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-gz6cz
    namespace: kube-system
    uid: b7d49376-799c-47f4-8584-18e6078e11d7
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *log-agent-labels
    ownerReferences: *log-agent-owner
  spec:
    nodeName: web-3
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [web-3]}]}]}}}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-k8bts
    namespace: kube-system
    uid: ca020bbd-f4f0-462f-ac4a-fd4156f8d531
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *log-agent-labels
    ownerReferences: *log-agent-owner
  spec:
    nodeName: web-2
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [web-2]}]}]}}}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-whtxx
    namespace: kube-system
    uid: 88ee0b5e-bbda-4935-aa23-53d3bcae8075
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *log-agent-labels
    ownerReferences: *log-agent-owner
  spec:
    nodeName: db-1
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [db-1]}]}]}}}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-xd5bc
    namespace: kube-system
    uid: a361736a-d0cf-4b86-a650-851ca8831369
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *log-agent-labels
    ownerReferences: *log-agent-owner
  spec:
    nodeName: db-2
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [db-2]}]}]}}}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: log-agent-zq4rm
    namespace: kube-system
    uid: c15521b1-b3dc-450a-9daa-37e51b591d75
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *log-agent-labels
    ownerReferences: *log-agent-owner
  spec:
    nodeName: db-3
    containers: *log-agent-containers
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchFields: [{key: metadata.name, operator: In, values: [db-3]}]}]}}}
  status: *running

# A healthy Deployment
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: storefront
    namespace: shop
    uid: 9ecd1b16-02d0-429d-8c94-129d31464fd1
    creationTimestamp: "2026-03-04T14:20:00Z"
    annotations: &first-revision {deployment.kubernetes.io/revision: "1"}
  spec:
    replicas: 3
    selector: {matchLabels: {app: storefront}}
    strategy: &rolling {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
    template:
      metadata: {labels: {app: storefront}}
      spec: &storefront-template
        containers: &storefront-containers
        - name: storefront
          image: storefront:4.12
          resources: {requests: {cpu: 500m, memory: 1Gi}}
        topologySpreadConstraints: &storefront-spread
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway,
           labelSelector: {matchLabels: {app: storefront}}}
  status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: storefront-6dd7864496
    namespace: shop
    uid: fde7037d-4a71-43b1-89d3-b2a41092723f
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: &storefront-labels {app: storefront, pod-template-hash: 6dd7864496}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: storefront, controller: true,
       uid: 9ecd1b16-02d0-429d-8c94-129d31464fd1}
  spec:
    replicas: 3
    selector: {matchLabels: *storefront-labels}
    template: {metadata: {labels: *storefront-labels}, spec: *storefront-template}
  status: {replicas: 3, readyReplicas: 3, availableReplicas: 3, observedGeneration: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: storefront-6dd7864496-gt87x
    namespace: shop
    uid: 6359260a-a424-4b18-8cfa-10cf14a05a97
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *storefront-labels
    ownerReferences: &storefront-owner
    - {apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6dd7864496, controller: true,
       uid: fde7037d-4a71-43b1-89d3-b2a41092723f}
  spec:
    nodeName: web-3
    containers: *storefront-containers
    topologySpreadConstraints: *storefront-spread
    tolerations: &default-tolerations
    - &not-ready {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - &unreachable {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: storefront-6dd7864496-v6fzl
    namespace: shop
    uid: 9fc1ec90-d8bf-4b58-9b32-a0bfe83a1d17
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *storefront-labels
    ownerReferences: *storefront-owner
  spec:
    nodeName: web-1
    containers: *storefront-containers
    topologySpreadConstraints: *storefront-spread
    tolerations: *default-tolerations
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: storefront-6dd7864496-x896k
    namespace: shop
    uid: 3092420f-9f08-464d-b4a9-3d17a300ffe4
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *storefront-labels
    ownerReferences: *storefront-owner
  spec:
    nodeName: web-2
    containers: *storefront-containers
    topologySpreadConstraints: *storefront-spread
    tolerations: *default-tolerations
  status: *running
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: storefront, namespace: shop, generation: 1}
  spec: {maxUnavailable: 1, selector: {matchLabels: {app: storefront}}}
  status: {observedGeneration: 1, disruptionsAllowed: 1, currentHealthy: 3, desiredHealthy: 2,
           expectedPods: 3}

# A database on local volumes, whose budget allows no disruption
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: postgres
    namespace: shop
    uid: 0c25cd12-976b-4839-ba06-e3c83a09a2e8
    creationTimestamp: "2026-03-04T14:20:00Z"
  spec:
    replicas: 2
    serviceName: postgres
    podManagementPolicy: OrderedReady
    selector: {matchLabels: {app: postgres}}
    template:
      metadata: {labels: {app: postgres}}
      spec:
        containers: &postgres-containers
        - name: postgres
          image: postgres:17.2
          resources: {requests: {cpu: "4", memory: 16Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
        tolerations: [&dedicated {key: dedicated, value: db, effect: NoSchedule}]
    volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: local-ssd, resources: {requests: {storage: 200Gi}}}
  status: {observedGeneration: 1, replicas: 2, readyReplicas: 2, currentReplicas: 2, updatedReplicas: 2,
           currentRevision: postgres-88bdbd9cf, updateRevision: postgres-88bdbd9cf, availableReplicas: 2}
- apiVersion: v1
  kind: Pod
  metadata:
    name: postgres-0
    namespace: shop
    uid: f3037434-4663-4398-90f1-f7ee71bf17a9
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: {app: postgres, controller-revision-hash: postgres-88bdbd9cf,
             statefulset.kubernetes.io/pod-name: postgres-0, apps.kubernetes.io/pod-index: "0"}
    ownerReferences: &postgres-owner
    - {apiVersion: apps/v1, kind: StatefulSet, name: postgres, controller: true,
       uid: 0c25cd12-976b-4839-ba06-e3c83a09a2e8}
  spec:
    nodeName: db-1
    containers: *postgres-containers
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-postgres-0}}]
    tolerations: [*dedicated, *not-ready, *unreachable]
  status: *running
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: data-postgres-0
    namespace: shop
    uid: fd9d001f-c720-4374-897c-29f6982ae6d8
    creationTimestamp: "2026-03-04T14:20:00Z"
    annotations: {pv.kubernetes.io/bind-completed: "yes"}
  spec: {accessModes: [ReadWriteOnce], storageClassName: local-ssd, resources: {requests: {storage: 200Gi}},
         volumeMode: Filesystem, volumeName: ssd-db-1}
  status: {phase: Bound, accessModes: [ReadWriteOnce], capacity: {storage: 200Gi}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: ssd-db-1}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 200Gi}
    storageClassName: local-ssd
    volumeMode: Filesystem
    local: {path: /mnt/ssd}
    claimRef: {namespace: shop, name: data-postgres-0, uid: fd9d001f-c720-4374-897c-29f6982ae6d8}
    nodeAffinity: {required: {nodeSelectorTerms: [
      {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [db-1]}]}]}}
  status: {phase: Bound}
- apiVersion: v1
  kind: Pod
  metadata:
    name: postgres-1
    namespace: shop
    uid: 9606baaf-5aa2-4cef-aadd-7c09314767e1
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: {app: postgres, controller-revision-hash: postgres-88bdbd9cf,
             statefulset.kubernetes.io/pod-name: postgres-1, apps.kubernetes.io/pod-index: "1"}
    ownerReferences: *postgres-owner
  spec:
    nodeName: db-2
    containers: *postgres-containers
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-postgres-1}}]
    tolerations: [*dedicated, *not-ready, *unreachable]
  status: *running
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: data-postgres-1
    namespace: shop
    uid: 2fcf48b1-5c3c-4be7-b039-af4e56820fa8
    creationTimestamp: "2026-03-04T14:20:00Z"
    annotations: {pv.kubernetes.io/bind-completed: "yes"}
  spec: {accessModes: [ReadWriteOnce], storageClassName: local-ssd, resources: {requests: {storage: 200Gi}},
         volumeMode: Filesystem, volumeName: ssd-db-2}
  status: {phase: Bound, accessModes: [ReadWriteOnce], capacity: {storage: 200Gi}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: ssd-db-2}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 200Gi}
    storageClassName: local-ssd
    volumeMode: Filesystem
    local: {path: /mnt/ssd}
    claimRef: {namespace: shop, name: data-postgres-1, uid: 2fcf48b1-5c3c-4be7-b039-af4e56820fa8}
    nodeAffinity: {required: {nodeSelectorTerms: [
      {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [db-2]}]}]}}
  status: {phase: Bound}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: postgres, namespace: shop, generation: 1}
  spec: {minAvailable: 2, selector: {matchLabels: {app: postgres}}}
  status: {observedGeneration: 1, disruptionsAllowed: 0, currentHealthy: 2, desiredHealthy: 2,
           expectedPods: 2}

# The full pool
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: recommender
    namespace: shop
    uid: 0bfbd506-9e46-44a1-994a-65ba5f3f1196
    creationTimestamp: "2026-03-04T14:20:00Z"
    annotations: *first-revision
  spec:
    replicas: 3
    selector: {matchLabels: {app: recommender}}
    strategy: *rolling
    template:
      metadata: {labels: {app: recommender}}
      spec: &recommender-template
        containers:
        - name: recommender
          image: recommender:1.3
          resources: {requests: {cpu: "2", memory: 8Gi}, limits: {nvidia.com/gpu: "1"}}
        nodeSelector: {pool: gpu}
        tolerations: [&gpu {key: gpu, value: "true", effect: NoSchedule}]
  status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 2,
           unavailableReplicas: 1}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: recommender-7cfcd84bcf
    namespace: shop
    uid: 7e4ad4c0-2734-4594-9263-e5d37caec3ca
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: &recommender-labels {app: recommender, pod-template-hash: 7cfcd84bcf}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: recommender, controller: true,
       uid: 0bfbd506-9e46-44a1-994a-65ba5f3f1196}
  spec:
    replicas: 3
    selector: {matchLabels: *recommender-labels}
    template: {metadata: {labels: *recommender-labels}, spec: *recommender-template}
  status: {replicas: 3, readyReplicas: 2, availableReplicas: 2, observedGeneration: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: recommender-7cfcd84bcf-jrhps
    namespace: shop
    uid: a97d53da-819a-4165-907a-45a9b167e066
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: *recommender-labels
    ownerReferences: &recommender-owner
    - {apiVersion: apps/v1, kind: ReplicaSet, name: recommender-7cfcd84bcf, controller: true,
       uid: 7e4ad4c0-2734-4594-9263-e5d37caec3ca}
  spec:
    containers: &recommender-containers
    - name: recommender
      image: recommender:1.3
      resources: {requests: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}, limits: {nvidia.com/gpu: "1"}}
    nodeSelector: {pool: gpu}
    tolerations: [*gpu, *not-ready, *unreachable]
  status:
    phase: Pending
    qosClass: Burstable
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      lastTransitionTime: "2026-03-10T09:30:00Z"
      message: >-
        0/7 nodes are available: 1 Insufficient nvidia.com/gpu, 1 node(s) were unschedulable, 2 node(s) had
        untolerated taint(s), 3 node(s) didn't match Pod's node affinity/selector. no new claims to
        deallocate, preemption: 0/7 nodes are available: 1 No preemption victims found for incoming pod, 6
        Preemption is not helpful for scheduling.
- apiVersion: v1
  kind: Pod
  metadata:
    name: recommender-7cfcd84bcf-5xw8d
    namespace: shop
    uid: 3f372617-f0ba-4f3a-86f0-ce2ea6ec39c1
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *recommender-labels
    ownerReferences: *recommender-owner
  spec:
    nodeName: gpu-1
    containers: *recommender-containers
    nodeSelector: {pool: gpu}
    tolerations: [*gpu, *not-ready, *unreachable]
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: recommender-7cfcd84bcf-m2t7k
    namespace: shop
    uid: 4a800646-417a-4105-bc31-99944567ceb1
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *recommender-labels
    ownerReferences: *recommender-owner
  spec:
    nodeName: gpu-1
    containers: *recommender-containers
    nodeSelector: {pool: gpu}
    tolerations: [*gpu, *not-ready, *unreachable]
  status: *running

# The misspelt selector
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: checkout
    namespace: shop
    uid: 6dbab2fe-b1c3-4b4b-b76b-7c71dfee85a1
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: {app.kubernetes.io/managed-by: Helm}
    annotations: &checkout-annotations
      deployment.kubernetes.io/revision: "1"
      meta.helm.sh/release-name: checkout
      meta.helm.sh/release-namespace: shop
  spec:
    replicas: 2
    selector: {matchLabels: {app: checkout}}
    strategy: *rolling
    template:
      metadata: {labels: {app: checkout}}
      spec: &checkout-template
        containers: &checkout-containers
        - name: checkout
          image: checkout:2.7
          resources: {requests: {cpu: 500m, memory: 512Mi}}
        nodeSelector: &checkout-selector {pool: Web}
  status: {observedGeneration: 1, replicas: 2, updatedReplicas: 2, unavailableReplicas: 2}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: checkout-688b7b9569
    namespace: shop
    uid: d441061e-723d-41b8-b9a6-f238a2629fb8
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: &checkout-labels {app: checkout, pod-template-hash: 688b7b9569}
    annotations: *checkout-annotations
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: checkout, controller: true,
       uid: 6dbab2fe-b1c3-4b4b-b76b-7c71dfee85a1}
  spec:
    replicas: 2
    selector: {matchLabels: *checkout-labels}
    template: {metadata: {labels: *checkout-labels}, spec: *checkout-template}
  status: {replicas: 2, observedGeneration: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: checkout-688b7b9569-gg9s7
    namespace: shop
    uid: 6dd7eb9b-0383-4986-b978-809721339d11
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: *checkout-labels
    ownerReferences: &checkout-owner
    - {apiVersion: apps/v1, kind: ReplicaSet, name: checkout-688b7b9569, controller: true,
       uid: d441061e-723d-41b8-b9a6-f238a2629fb8}
  spec:
    containers: *checkout-containers
    nodeSelector: *checkout-selector
    tolerations: *default-tolerations
  status: &checkout-status
    phase: Pending
    qosClass: Burstable
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      lastTransitionTime: "2026-03-10T09:30:00Z"
      message: >-
        0/7 nodes are available: 1 node(s) were unschedulable, 3 node(s) didn't match Pod's node
        affinity/selector, 3 node(s) had untolerated taint(s). no new claims to deallocate, preemption: 0/7
        nodes are available: 7 Preemption is not helpful for scheduling.
- apiVersion: v1
  kind: Pod
  metadata:
    name: checkout-688b7b9569-mfnbs
    namespace: shop
    uid: b1417d40-bbfa-4ce2-bb9a-703ff143fe78
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: *checkout-labels
    ownerReferences: *checkout-owner
  spec:
    containers: *checkout-containers
    nodeSelector: *checkout-selector
    tolerations: *default-tolerations
  status: *checkout-status

# The missing storage class
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: search
    namespace: shop
    uid: 6b8dc8e6-b6b0-44d0-8364-320fdda554fc
    creationTimestamp: "2026-03-10T09:30:00Z"
    annotations: *first-revision
  spec:
    replicas: 1
    selector: {matchLabels: {app: search}}
    strategy: *rolling
    template:
      metadata: {labels: {app: search}}
      spec: &search-template
        containers: &search-containers
        - name: search
          image: search:8.1
          resources: {requests: {cpu: "1", memory: 4Gi}}
          volumeMounts: [{name: index, mountPath: /index}]
        volumes: &search-volumes [{name: index, persistentVolumeClaim: {claimName: search-index}}]
  status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, unavailableReplicas: 1}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: search-64b9c445f
    namespace: shop
    uid: 650318ba-3f36-4f4a-b1d9-d1c88f523c0f
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: &search-labels {app: search, pod-template-hash: 64b9c445f}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: search, controller: true,
       uid: 6b8dc8e6-b6b0-44d0-8364-320fdda554fc}
  spec:
    replicas: 1
    selector: {matchLabels: *search-labels}
    template: {metadata: {labels: *search-labels}, spec: *search-template}
  status: {replicas: 1, observedGeneration: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: search-64b9c445f-2xqh8
    namespace: shop
    uid: 8d336f38-d12f-4848-8ab7-34e3d868fd25
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: *search-labels
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: search-64b9c445f, controller: true,
       uid: 650318ba-3f36-4f4a-b1d9-d1c88f523c0f}
  spec:
    containers: *search-containers
    volumes: *search-volumes
    tolerations: *default-tolerations
  status:
    phase: Pending
    qosClass: Burstable
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      lastTransitionTime: "2026-03-10T09:30:00Z"
      message: >-
        0/7 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: search-index
    namespace: shop
    uid: 43125702-8631-4a13-bd6d-1dc338b5f7e5
    creationTimestamp: "2026-03-10T09:30:00Z"
  spec: {accessModes: [ReadWriteOnce], storageClassName: fast-ssd, resources: {requests: {storage: 50Gi}},
         volumeMode: Filesystem}
  status: {phase: Pending}
- apiVersion: v1
  kind: Event
  metadata: {name: search-index.189b743125702a4c, namespace: shop, creationTimestamp: "2026-03-10T09:30:00Z"}
  involvedObject: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: shop, name: search-index,
                   uid: 43125702-8631-4a13-bd6d-1dc338b5f7e5}
  type: Warning
  reason: ProvisioningFailed
  message: storageclass.storage.k8s.io "fast-ssd" not found
  reportingComponent: persistentvolume-controller
  count: 22
  firstTimestamp: "2026-03-10T09:30:00Z"
  lastTimestamp: "2026-03-10T09:35:12Z"

# The volume behind a cordon
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: redis
    namespace: data
    uid: 732242fd-a890-4e32-9297-9bfcbbeb508f
    creationTimestamp: "2026-03-04T14:20:00Z"
  spec:
    replicas: 1
    serviceName: redis
    podManagementPolicy: OrderedReady
    selector: {matchLabels: {app: redis}}
    template:
      metadata: {labels: {app: redis}}
      spec:
        containers: &redis-containers
        - name: redis
          image: redis:7.4
          resources: {requests: {cpu: "1", memory: 8Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
        tolerations: [*dedicated]
    volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: local-ssd, resources: {requests: {storage: 200Gi}}}
  status: {observedGeneration: 1, replicas: 1, currentReplicas: 1, updatedReplicas: 1,
           currentRevision: redis-6c9f7d5b84, updateRevision: redis-6c9f7d5b84, availableReplicas: 0}
- apiVersion: v1
  kind: Pod
  metadata:
    name: redis-0
    namespace: data
    uid: cecf4f4e-5ba8-4780-90ce-f798e6c648e7
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: {app: redis, controller-revision-hash: redis-6c9f7d5b84,
             statefulset.kubernetes.io/pod-name: redis-0, apps.kubernetes.io/pod-index: "0"}
    ownerReferences:
    - {apiVersion: apps/v1, kind: StatefulSet, name: redis, controller: true,
       uid: 732242fd-a890-4e32-9297-9bfcbbeb508f}
  spec:
    containers: *redis-containers
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-redis-0}}]
    tolerations: [*dedicated, *not-ready, *unreachable]
  status:
    phase: Pending
    qosClass: Burstable
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      lastTransitionTime: "2026-03-10T09:30:00Z"
      message: >-
        0/7 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable, 5 node(s)
        didn't match PersistentVolume's node affinity. no new claims to deallocate, preemption: 0/7 nodes
        are available: 7 Preemption is not helpful for scheduling.
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: data-redis-0
    namespace: data
    uid: df7142dc-af29-46f8-b774-4cca4d909eb2
    creationTimestamp: "2026-03-04T14:20:00Z"
    annotations: {pv.kubernetes.io/bind-completed: "yes"}
  spec: {accessModes: [ReadWriteOnce], storageClassName: local-ssd, resources: {requests: {storage: 200Gi}},
         volumeMode: Filesystem, volumeName: ssd-db-3}
  status: {phase: Bound, accessModes: [ReadWriteOnce], capacity: {storage: 200Gi}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: ssd-db-3}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 200Gi}
    storageClassName: local-ssd
    volumeMode: Filesystem
    local: {path: /mnt/ssd}
    claimRef: {namespace: data, name: data-redis-0, uid: df7142dc-af29-46f8-b774-4cca4d909eb2}
    nodeAffinity: {required: {nodeSelectorTerms: [
      {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [db-3]}]}]}}
  status: {phase: Bound}

# The pods that Pod Security refuses
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: refunds
    namespace: payments
    uid: e8af30f7-c70b-43bf-a4d0-b50f658c6762
    creationTimestamp: "2026-03-10T09:30:00Z"
    annotations: *first-revision
  spec:
    replicas: 2
    selector: {matchLabels: {app: refunds}}
    strategy: *rolling
    template:
      metadata: {labels: {app: refunds}}
      spec: &refunds-template
        securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
        containers:
        - name: refunds
          image: refunds:1.8
          resources: {requests: {cpu: 250m, memory: 256Mi}}
  status:
    observedGeneration: 1
    unavailableReplicas: 2
    conditions: &insecure
    - type: ReplicaFailure
      status: "True"
      reason: FailedCreate
      lastTransitionTime: "2026-03-10T09:30:00Z"
      message: >-
        pods "refunds-79b5c6d8f4-h6n2v" is forbidden: violates PodSecurity "restricted:latest":
        allowPrivilegeEscalation != false (container "refunds" must set
        securityContext.allowPrivilegeEscalation=false), unrestricted capabilities (container "refunds" must
        set securityContext.capabilities.drop=["ALL"])
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: refunds-79b5c6d8f4
    namespace: payments
    uid: deeda8b2-3927-47d6-8375-d0341e4f6f2a
    creationTimestamp: "2026-03-10T09:30:00Z"
    labels: &refunds-labels {app: refunds, pod-template-hash: 79b5c6d8f4}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: refunds, controller: true,
       uid: e8af30f7-c70b-43bf-a4d0-b50f658c6762}
  spec:
    replicas: 2
    selector: {matchLabels: *refunds-labels}
    template: {metadata: {labels: *refunds-labels}, spec: *refunds-template}
  status: {replicas: 0, observedGeneration: 1, conditions: *insecure}

# The quota
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: reports
    namespace: analytics
    uid: 6ebc39af-0fec-4823-8626-f11071f64ea5
    creationTimestamp: "2026-03-04T14:20:00Z"
    annotations: *first-revision
  spec:
    replicas: 4
    selector: {matchLabels: {app: reports}}
    strategy: *rolling
    template:
      metadata: {labels: {app: reports}}
      spec: &reports-template
        containers: &reports-containers
        - name: reports
          image: reports:0.9
          resources: {requests: {cpu: 1500m, memory: 2Gi}}
  status:
    observedGeneration: 1
    replicas: 2
    updatedReplicas: 2
    readyReplicas: 2
    availableReplicas: 2
    unavailableReplicas: 2
    conditions: &refused
    - type: ReplicaFailure
      status: "True"
      reason: FailedCreate
      lastTransitionTime: "2026-03-10T09:30:00Z"
      message: >-
        pods "reports-56979cc559-b62pz" is forbidden: exceeded quota: compute, requested:
        requests.cpu=1500m, used: requests.cpu=3, limited: requests.cpu=4
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: reports-56979cc559
    namespace: analytics
    uid: cb9f3a22-961e-4739-ba63-48bbeff06aaf
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: &reports-labels {app: reports, pod-template-hash: 56979cc559}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: reports, controller: true,
       uid: 6ebc39af-0fec-4823-8626-f11071f64ea5}
  spec:
    replicas: 4
    selector: {matchLabels: *reports-labels}
    template: {metadata: {labels: *reports-labels}, spec: *reports-template}
  status:
    replicas: 2
    readyReplicas: 2
    availableReplicas: 2
    observedGeneration: 1
    conditions: *refused
- apiVersion: v1
  kind: Pod
  metadata:
    name: reports-56979cc559-kdmm5
    namespace: analytics
    uid: 28ac2b44-cde9-477e-9dc2-83e99f832b84
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *reports-labels
    ownerReferences: &reports-owner
    - {apiVersion: apps/v1, kind: ReplicaSet, name: reports-56979cc559, controller: true,
       uid: cb9f3a22-961e-4739-ba63-48bbeff06aaf}
  spec:
    nodeName: web-1
    containers: *reports-containers
    tolerations: *default-tolerations
  status: *running
- apiVersion: v1
  kind: Pod
  metadata:
    name: reports-56979cc559-qxdrl
    namespace: analytics
    uid: 984fb536-a826-4077-a85b-b095bcd4bb60
    creationTimestamp: "2026-03-04T14:20:00Z"
    labels: *reports-labels
    ownerReferences: *reports-owner
  spec:
    nodeName: web-3
    containers: *reports-containers
    tolerations: *default-tolerations
  status: *running
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: ledger
    namespace: payments
    uid: 7d1e54a0-3b62-4c8f-9a15-c0e2b7f4d861
    creationTimestamp: "2026-02-03T11:00:00Z"
    annotations: *first-revision
  spec:
    replicas: 1
    selector: {matchLabels: {app: ledger}}
    strategy: *rolling
    template:
      metadata: {labels: {app: ledger}}
      spec: &ledger-template
        containers: &ledger-containers
        - {name: ledger, image: "ledger:2.4", resources: {requests: {cpu: 250m, memory: 512Mi}}}
        nodeSelector: {pool: db}
        tolerations: &ledger-tolerations [{key: dedicated, value: db, effect: NoSchedule}]
  status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: ledger-5f7b9c6d48
    namespace: payments
    uid: 7d1e54a0-3b62-4c8f-9a15-c0e2b7f4d862
    creationTimestamp: "2026-02-03T11:00:00Z"
    labels: &ledger-labels {app: ledger, pod-template-hash: 5f7b9c6d48}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: ledger, controller: true,
       uid: 7d1e54a0-3b62-4c8f-9a15-c0e2b7f4d861}
  spec:
    replicas: 1
    selector: {matchLabels: *ledger-labels}
    template: {metadata: {labels: *ledger-labels}, spec: *ledger-template}
  status: {observedGeneration: 1, replicas: 1, readyReplicas: 1, availableReplicas: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: ledger-5f7b9c6d48-w4n7c
    namespace: payments
    uid: 7d1e54a0-3b62-4c8f-9a15-c0e2b7f4d863
    creationTimestamp: "2026-02-03T11:00:00Z"
    labels: *ledger-labels
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: ledger-5f7b9c6d48, controller: true,
       uid: 7d1e54a0-3b62-4c8f-9a15-c0e2b7f4d862}
  spec:
    nodeName: db-2
    containers: *ledger-containers
    nodeSelector: {pool: db}
    tolerations: *ledger-tolerations
  status: *running
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: archiver
    namespace: data
    uid: b3a90c17-6e48-42d5-8f7b-51d9e6a0c241
    creationTimestamp: "2026-02-03T11:00:00Z"
    annotations: *first-revision
  spec:
    replicas: 1
    selector: {matchLabels: {app: archiver}}
    strategy: *rolling
    template:
      metadata: {labels: {app: archiver}}
      spec: &archiver-template
        containers: &archiver-containers
        - {name: archiver, image: "archiver:2.4", resources: {requests: {cpu: 250m, memory: 512Mi}}}
        nodeSelector: {disk: hdd}
        tolerations: &archiver-tolerations [{key: dedicated, value: db, effect: NoSchedule}]
  status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: archiver-84c6d7f9b5
    namespace: data
    uid: b3a90c17-6e48-42d5-8f7b-51d9e6a0c242
    creationTimestamp: "2026-02-03T11:00:00Z"
    labels: &archiver-labels {app: archiver, pod-template-hash: 84c6d7f9b5}
    annotations: *first-revision
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: archiver, controller: true,
       uid: b3a90c17-6e48-42d5-8f7b-51d9e6a0c241}
  spec:
    replicas: 1
    selector: {matchLabels: *archiver-labels}
    template: {metadata: {labels: *archiver-labels}, spec: *archiver-template}
  status: {observedGeneration: 1, replicas: 1, readyReplicas: 1, availableReplicas: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: archiver-84c6d7f9b5-r9t2x
    namespace: data
    uid: b3a90c17-6e48-42d5-8f7b-51d9e6a0c243
    creationTimestamp: "2026-02-03T11:00:00Z"
    labels: *archiver-labels
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: archiver-84c6d7f9b5, controller: true,
       uid: b3a90c17-6e48-42d5-8f7b-51d9e6a0c242}
  spec:
    nodeName: db-2
    containers: *archiver-containers
    nodeSelector: {disk: hdd}
    tolerations: *archiver-tolerations
  status: *running
- apiVersion: v1
  kind: ResourceQuota
  metadata: {name: compute, namespace: analytics}
  spec: {hard: &ceiling {requests.cpu: "4", requests.memory: 24Gi}}
  status: {hard: *ceiling, used: {requests.cpu: "3", requests.memory: 4Gi}}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: defaults, namespace: analytics}
  spec:
    limits: [{type: Container, defaultRequest: {cpu: 100m, memory: 128Mi}}]
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: db-1}
  spec: {drivers: []}
