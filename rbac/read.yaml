# All that kubectl placement needs to read. It allows no write, and nothing on Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placement-read
rules:
  - apiGroups: [""]
    resources:
      - events
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [list]
  # The wait command watches these
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [watch]
  # Other ConfigMaps may hold what this role's users should not see. configmaps.yaml has a role for them.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status, cluster-autoscaler-priority-expander, kueue-manager-config]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Listed only where a drain meets a pod of Longhorn or of KubeVirt
  - apiGroups: [longhorn.io]
    resources: [replicas, settings]
    verbs: [list]
  - apiGroups: [kubevirt.io]
    resources: [kubevirts, virtualmachineinstances, virtualmachines]
    verbs: [list]
  # Listed only in a namespace where a ReplicaSet belongs to an Argo Rollout
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list]
  # Karpenter, also as EKS Auto Mode and AKS run it
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [list]
  - apiGroups: [eks.amazonaws.com]
    resources: [nodeclasses]
    verbs: [list]
  # Listed only on AKS
  - apiGroups: [aks.azure.com]
    resources: [schedulerconfigurations]
    verbs: [list]
  # Listed only on OpenShift
  - apiGroups: [config.openshift.io]
    resources: [schedulers]
    verbs: [list]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [list]
  - apiGroups: [quota.openshift.io]
    resources: [clusterresourcequotas]
    verbs: [list]
  # Listed only where a Pending pod is in a group of Volcano or of KAI
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list]
  # Listed only where Kueue is installed
  - apiGroups: [kueue.x-k8s.io]
    resources:
      [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, workloadpriorityclasses, workloads]
    verbs: [list]
