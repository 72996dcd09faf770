# gVisor for Fedora CoreOS nodes. Every file gets its SELinux label.
extends: gvisor.yaml
name: gvisor-fedora-coreos

base:
  distro: fedora-coreos
