# gVisor for Amazon Linux 2023 nodes, as on EKS. The image is compressed with gzip.
extends: gvisor.yaml
name: gvisor-amazon-linux

base:
  distro: amazon-linux
