# gVisor for Flatcar nodes. The image keeps working as Flatcar updates itself.
extends: gvisor.yaml
name: gvisor-flatcar

base:
  distro: flatcar

containerd:
  # Flatcar's containerd gives pods SELinux labels, which gVisor refuses.
  # This turns them off for every pod on the node.
  enable_selinux: false
