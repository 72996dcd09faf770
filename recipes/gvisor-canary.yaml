# Two gVisor releases side by side. Pods try the newer with `runtimeClassName: gvisor-canary`, and
# each handler has a node label with its version.
schema: 1
name: gvisor-canary
version: 20261116.0
arch: [amd64, arm64]

base:
  distro: any

sources:
  stable:
    gvisor: 20261109.0
    # `nodegraft update` moves only the canary. To promote a release, write it in both lines here.
    track: 20261109
  canary:
    gvisor: 20261116.0
    prefix: /usr/lib/gvisor-canary

handlers:
  runsc:
    type: gvisor
    source: stable
    runtime_class: gvisor
  runsc-canary:
    type: gvisor
    source: canary
    runtime_class: gvisor-canary
