# gVisor under two handlers: `runsc` with systrap, which works on any node, and `runsc-kvm`, which
# needs /dev/kvm and is the faster on bare metal.
extends: gvisor.yaml
name: gvisor-kvm

handlers:
  runsc-kvm:
    type: gvisor
    flags:
      platform: kvm
    runtime_class: gvisor-kvm
