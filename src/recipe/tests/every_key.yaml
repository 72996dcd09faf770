# Uses every key, each with a value other than its default.
schema: 1
name: every-key
version: 1.10
arch: [x86_64, aarch64]
base:
  distro: ubuntu
  release: 24.04
  kubernetes: K3s
  runtime: crio
  containerd: 1.7
  cgroup_driver: systemd
sources:
  runsc:
    gvisor: 20240729.0
    prefix: /usr/libexec/gvisor
    keyring: keys/gvisor.asc
    sha512: 12345678901234567890123456789012345678901234567890123456789012345678901234567890123456789012345678901234567890123456789012345678
  crun:
    url: https://example.org/crun-{version}-{arch}
    version: 1.20
    arch: {amd64: x86_64}
    sha256:
      x86_64: 0000000000000000000000000000000000000000000000000000000000000001
    unpack: false
    files:
      - {to: /usr/bin/crun, mode: 0755}
  youki:
    github: youki-dev/youki
    tag: v{version}
    asset: youki-{arch}.tar.gz
    track: 1.10
  sums:
    url: https://example.org/{version}/tool.tgz
    checksums: https://example.org/{version}/SUMS-{arch}
  cni:
    path: vendor/cni {arch}.tgz
    files:
      - {from: "./{arch}/{bridge,loopback}", to: /usr/libexec/cni/, replace: {/opt/cni: /usr/libexec/cni}}
      - {from: inner.tar, to: "/usr/share/{version}/", unpack: true}
      - {content: "{arch} as typed", to: /usr/share/cni/site.conf}
      - {link: "cni-{version}", to: /usr/share/cni/current}
  tools:
    apt: [socat, crun=1.21-1]
    without: [passwd]
    security_updates: false
    etc: ["/etc/default/*"]
    exclude: ["usr/share/doc/**"]
    modes: {/usr/bin/socat: "0750"}
    repository:
      url: https://example.org/debian
      suite: [trixie, trixie-updates]
      components: [contrib]
      keyring: keys/example.asc
handlers:
  runsc:
    type: gvisor
    source: runsc
    flags: {platform: systrap, debug: true}
    runtime_class:
      name: gvisor
      overhead: {cpu: 50m, memory: 30Mi}
  crun:
    type: runc
    binary: /usr/bin/crun
    shim: /usr/bin/containerd-shim-runc-v2
    options: {NoNewKeyring: true, IoUid: 7, Root: "7", Tag: 1.10}
    containerd:
      pod_annotations: ["example.org/*"]
units: [example.service]
host:
  sysctls: {vm.max_map_count: 262144}
  modules: [br_netfilter]
  images: [registry.k8s.io/pause:3.10]
  users:
    statd: {uid: 321, home: /var/lib/nfs, groups: [disk]}
  directories:
    /var/lib/nfs/sm: {owner: statd, group: statd, mode: "0700"}
  files:
    /etc/example/agent.conf: {path: agent.conf, owner: statd, group: disk, mode: "0600"}
    /etc/example/name: {content: example}
containerd:
  dropins: [overlays/registries.toml]
  enable_selinux: false
  registries:
    docker.io: {mirrors: ["https://mirror.example.org"], ca: keys/site.pem}
nodes:
  roles: [control-plane, worker]
  labels: {example.org/pool: sandbox, ready: true, rank: 1}
  taints: ["example.org/pool=sandbox:NoSchedule"]
allow: [shadows-base-file, "setuid-file=/usr/sbin/mount.*"]
outputs:
  sysext: {format: erofs, compression: lz4, verity: true}
  oci: {compression: gzip}
