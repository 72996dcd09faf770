# Upstream gVisor, for any node with systemd 252 or later and containerd.
#
# The first build holds each download to the SHA-512 that upstream publishes beside it, and pins it
# in gvisor.lock. Commit that lock.
schema: 1
name: gvisor
version: 20261116.0
arch: [amd64, arm64]

base:
  distro: any

sources:
  runsc:
    gvisor: 20261116.0

handlers:
  runsc:
    type: gvisor
    flags:
      platform: systrap
    runtime_class: gvisor
