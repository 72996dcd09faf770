# gVisor for Talos 1.8 or later. oci/ is a Talos extension, with the programs in /usr/local/bin.
# The machine needs the sysctl user.max_user_namespaces. Do not add Talos's own gvisor extension too.
extends: gvisor.yaml
name: gvisor-talos

base:
  distro: talos
