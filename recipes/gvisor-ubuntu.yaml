# gVisor for Ubuntu nodes. Set `release` to theirs: 22.04 accepts only an image that names it.
extends: gvisor.yaml
name: gvisor-ubuntu

base:
  distro: ubuntu
  release: "24.04"
