# A first image, from nothing but this machine's own apt sources (Debian 12 or later):
#
#   nodegraft build recipes/quickstart.yaml
#
# It is for nodes that run the same release as this machine. For gVisor pods, see gvisor.yaml.
schema: 1
name: quickstart

base:
  rootfs: /

sources:
  # Debian packages no containerd shim for gVisor, so its runsc is here as a tool.
  runsc:
    apt: [runsc]
  crun:
    apt: [crun]

handlers:
  crun:
    type: runc
    source: crun
    binary: /usr/bin/crun

# This machine may have the packages installed already, in another version.
allow: [shadows-base-file]
