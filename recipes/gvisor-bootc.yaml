# gVisor for a bootc image, whose Containerfile copies /usr from the OCI image.
extends: gvisor.yaml
name: gvisor-bootc

base:
  distro: bootc
