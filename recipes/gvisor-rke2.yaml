# gVisor for nodes that RKE2 sets up.
extends: gvisor.yaml
name: gvisor-rke2

base:
  kubernetes: rke2
