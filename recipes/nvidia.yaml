# NVIDIA's container runtime, which gives pods the node's GPUs. The node needs NVIDIA's driver and runc.
# The packages put their libraries where Debian and Ubuntu look for them.
#
# The first build verifies each download against the release's checksum file and GitHub's digest,
# and pins it in nvidia.lock. Commit that lock.
schema: 1
name: nvidia
version: "1.19.1"
arch: [amd64, arm64]

base:
  distro: ubuntu
  release: "24.04"

sources:
  toolkit:
    github: NVIDIA/nvidia-container-toolkit
    asset: nvidia-container-toolkit_{version}_deb_{arch}.tar.gz
    checksums: nvidia-container-toolkit_{version}_checksums.txt
    files:
      # The archive holds packages. The others are for development and for NVIDIA's operator.
      - {from: "**/libnvidia-container1_*.deb", unpack: true}
      - {from: "**/libnvidia-container-tools_*.deb", unpack: true}
      - {from: "**/nvidia-container-toolkit-base_*.deb", unpack: true}
      - {from: "**/nvidia-container-toolkit_*.deb", unpack: true}

handlers:
  nvidia:
    type: runc
    binary: /usr/bin/nvidia-container-runtime
