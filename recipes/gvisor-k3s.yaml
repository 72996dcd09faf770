# gVisor for nodes that k3s sets up.
extends: gvisor.yaml
name: gvisor-k3s

base:
  kubernetes: k3s
