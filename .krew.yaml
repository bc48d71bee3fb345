# The template of the krew manifest, for krew-release-bot and scripts/krew-manifest.
# The release workflow puts the repository's address in place of the name between @ signs.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: placement
spec:
  version: {{ .TagName }}
  homepage: @REPOSITORY_URL@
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
    {{ addURIAndSha "@REPOSITORY_URL@/releases/download/{{ .TagName }}/kubectl-placement-{{ .TagName }}-linux-amd64.tar.gz" .TagName }}
    bin: kubectl-placement
  - selector:
      matchLabels:
        os: linux
        arch: arm64
    {{ addURIAndSha "@REPOSITORY_URL@/releases/download/{{ .TagName }}/kubectl-placement-{{ .TagName }}-linux-arm64.tar.gz" .TagName }}
    bin: kubectl-placement
  - selector:
      matchLabels:
        os: darwin
        arch: amd64
    {{ addURIAndSha "@REPOSITORY_URL@/releases/download/{{ .TagName }}/kubectl-placement-{{ .TagName }}-darwin-amd64.tar.gz" .TagName }}
    bin: kubectl-placement
  - selector:
      matchLabels:
        os: darwin
        arch: arm64
    {{ addURIAndSha "@REPOSITORY_URL@/releases/download/{{ .TagName }}/kubectl-placement-{{ .TagName }}-darwin-arm64.tar.gz" .TagName }}
    bin: kubectl-placement
  - selector:
      matchLabels:
        os: windows
        arch: amd64
    {{ addURIAndSha "@REPOSITORY_URL@/releases/download/{{ .TagName }}/kubectl-placement-{{ .TagName }}-windows-amd64.tar.gz" .TagName }}
    bin: kubectl-placement.exe
