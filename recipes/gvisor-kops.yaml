# gVisor for nodes that kops sets up.
extends: gvisor.yaml
name: gvisor-kops

base:
  kubernetes: kops
