# gVisor for nodes that run Debian 12 or later.
extends: gvisor.yaml
name: gvisor-debian

base:
  distro: debian
