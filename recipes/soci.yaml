# Debian's SOCI snapshotter, which starts a container before its image has been downloaded.
# Pods ask for it with `runtimeClassName: soci`, and all others keep the node's snapshotter.
schema: 1
name: soci
arch: [amd64, arm64]

base:
  distro: debian
  release: 13

sources:
  snapshotter:
    apt: [soci-snapshotter]
    # This is the tool that indexes images, which nodes do not need.
    exclude: [usr/bin/soci]
    files:
      # The package has no unit. With Type=notify, containerd waits until the socket is served.
      - to: /usr/lib/systemd/system/soci-snapshotter.service
        content: |
          [Unit]
          Description=SOCI snapshotter
          After=network.target
          Before=containerd.service

          [Service]
          Type=notify
          ExecStart=/usr/bin/soci-snapshotter-grpc
          Restart=always

units: [soci-snapshotter.service]

containerd:
  dropins: [soci.toml]

handlers:
  soci:
    type: runc
    containerd:
      snapshotter: soci
