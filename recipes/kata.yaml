# Kata Containers: each pod in a QEMU virtual machine. The node needs /dev/kvm, and the modules
# vhost_vsock and vhost_net.
#
# The first build verifies each download against the digest that GitHub records, and pins it in
# kata.lock. Commit that lock.
schema: 1
name: kata
version: "4.1.0"
arch: [amd64, arm64]

base:
  distro: any

sources:
  kata:
    github: kata-containers/kata-containers
    asset: kata-static-{version}-{arch}.tar.zst
    # The archive also has other hypervisors, and guests for GPUs and confidential computing.
    exclude:
      - opt/kata/libexec/{nydusd,kata-qemu-*}
      - opt/kata/share/kata-containers/{config-*,root_hash*,vmlinuz*,*initrd*}
      - opt/kata/share/kata-containers/*-{coco,confidential,debug,dragonball,mariner,nvidia}*
    files:
      # Upstream's /opt/kata would make all of /opt read-only, /opt/cni/bin included.
      - {from: "opt/kata/{libexec,runtime-rs}", to: /usr/lib/kata/}
      - {from: "opt/kata/bin/qemu-system-{x86_64,aarch64}", to: /usr/lib/kata/bin/}
      - {from: "opt/kata/share/{aavmf,kata-containers,kata-qemu}", to: /usr/lib/kata/share/}
      # QEMU has the directory of its firmware compiled in, so Kata starts it through a script.
      - from: opt/kata/share/defaults/kata-containers/runtime-rs/configuration-qemu-runtime-rs.toml
        to: /usr/lib/kata/share/defaults/kata-containers/runtime-rs/configuration-qemu-runtime-rs.toml
        replace:
          /opt/kata/: /usr/lib/kata/
          /opt/kata/bin/qemu-system-x86_64: /usr/lib/kata/bin/qemu-moved
          /opt/kata/bin/qemu-system-aarch64: /usr/lib/kata/bin/qemu-moved
      - to: /usr/lib/kata/bin/qemu-moved
        mode: "0755"
        content: |
          #!/bin/sh
          exec "/usr/lib/kata/bin/qemu-system-$(uname -m)" "$@" -L /usr/lib/kata/share/kata-qemu/qemu

handlers:
  kata:
    type: io.containerd.kata.v2
    shim: /usr/lib/kata/runtime-rs/bin/containerd-shim-kata-v2
    options:
      ConfigPath: /usr/lib/kata/share/defaults/kata-containers/runtime-rs/configuration-qemu-runtime-rs.toml
    containerd:
      privileged_without_host_devices: true
      pod_annotations: ["io.katacontainers.*"]
    runtime_class:
      # Kata's own figures for QEMU. Without them, a pod's memory limit can get its virtual machine killed.
      overhead: {memory: 320Mi, cpu: 250m}
