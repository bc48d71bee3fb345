apiVersion: v1
kind: Namespace
metadata:
  name: billing
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: invoices, namespace: billing}
spec:
  selector:
    matchLabels: {app: invoices}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      securityContext: {runAsNonRoot: true}
      containers:
        - name: app
          image: invoices:1.4
          securityContext:
            capabilities: {drop: [ALL]}
