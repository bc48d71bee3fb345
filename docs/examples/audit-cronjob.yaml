apiVersion: v1
kind: Namespace
metadata:
  name: placement
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: audit, namespace: placement}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: placement-audit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placement-read}
subjects: [{kind: ServiceAccount, name: audit, namespace: placement}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: audit, namespace: placement}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 900
      template:
        spec:
          serviceAccountName: audit
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: audit
              image: kubectl-placement:0.1.0 # yours
              env:
                - {name: PUSHGATEWAY, value: "pushgateway.monitoring:9091"}
              command:
                - sh
                - -ec
                # Exit 1 is a finding, which the gauges report. Exit 2 fails the Job.
                - |
                  gauges=$(kubectl-placement audit -A --reads-only -o prometheus) || [ $? = 1 ]
                  printf '%s\n' "$gauges" | curl -fsS -X PUT --data-binary @- "$PUSHGATEWAY/metrics/job/placement-audit"
              resources:
                requests: {cpu: 500m, memory: 512Mi}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
