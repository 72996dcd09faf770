# gVisor for nodes with CRI-O 1.37 or later.
extends: gvisor.yaml
name: gvisor-cri-o

base:
  runtime: cri-o

containerd:
  # This is CRI-O's `selinux` too. gVisor refuses SELinux labels, so no pod on the node gets one.
  enable_selinux: false
