# gVisor for nodes that k0s sets up.
extends: gvisor.yaml
name: gvisor-k0s

base:
  kubernetes: k0s
