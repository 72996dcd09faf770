# gVisor for Kairos nodes, as a verity image. Sign it with --verity-key and --verity-cert.
extends: gvisor.yaml
name: gvisor-kairos

base:
  distro: kairos
