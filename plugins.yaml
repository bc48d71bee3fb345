# Written from .krew.yaml by scripts/package. Each checksum holds for one build only.
# REPOSITORY_URL was not set, so uri is only a file name: give krew the file with --archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: placement
spec:
  version: v0.1.0
  shortDescription: Explain Pending pods, try drains and manifests
  description: |
    Says why a pod is Pending, what draining a node would do, and whether
    manifests would be accepted, fit and roll out. It names every taint,
    affinity, volume, quota or budget in the way, and tries each fix in a
    simulation first. It changes nothing in a cluster and reads no Secret.
  caveats: |
    For Tab completion after "kubectl placement", run this once:
      kubectl placement completion install
  platforms:
  - selector:
      matchLabels:
        os: linux
        arch: amd64
    uri: kubectl-placement-v0.1.0-linux-amd64.tar.gz
    sha256: "3226bdef35abed557e8250637134a63279608cada16a408cc5100c5e5fa85137"
    bin: kubectl-placement
