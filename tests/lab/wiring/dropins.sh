# shellcheck shell=bash
# Each extension in /var/lib/extensions, alone, on a host of schema 2 and on one of the newest schema.
dump() {
  containerd --config /run/nodegraft/containerd.toml config dump |
    python3 -IS -c 'import json, sys, tomllib; json.dump(tomllib.load(sys.stdin.buffer), sys.stdout)'
}

only() {
  merge_only "$1"
  systemctl daemon-reload
  restart_containerd
  equal "$(grep -E '^(status|reason|extension)=' /run/nodegraft/state | xargs)" "status=composed reason= extension=$1"
}

takes_effect() {
  only "$1"
  local config runtimes dump images
  config=$(cri status | json 'j["config"]')
  runtimes=$(json 'j["containerd"]["runtimes"]' <<<"$config")
  equal "$(json '[j.get("maxContainerLogSize") or j["maxContainerLogLineSize"], j["enableSelinux"], j["selinuxCategoryRange"]]' <<<"$config")" '[4096, false, 77]'
  equal "$(json 'j["cni"].get("binDirs") or [j["cni"]["binDir"]]' <<<"$config")" '["/opt/other/bin"]'
  equal "$(json 'j["extra"]["runtimeType"]' <<<"$runtimes")" io.containerd.kata.v2
  equal "$(json 'j["extra"]["options"]' <<<"$runtimes")" '{"Note": "two\nlines, \"quoted\" \\ '"'"' \u00e9"}'
  equal "$(json 'j["mine"]["PodAnnotations"]' <<<"$runtimes")" '["example.org/*"]'
  # The drop-in changes the node's driver, and the recipe's handler follows.
  equal "$(json '[j[name]["options"]["SystemdCgroup"] for name in ("runc", "mine")]' <<<"$runtimes")" '[true, true]'

  # containerd 2 leaves the settings for images out of its Status.
  dump=$(dump)
  images=$(json 'j["plugins"].get("io.containerd.cri.v1.images") or j["plugins"]["io.containerd.grpc.v1.cri"]' <<<"$dump")
  equal "$(json 'j.get("sandbox_image") or j["pinned_images"]["sandbox"]' <<<"$images")" example.org/pause:9
  equal "$(json 'j.get("containerd", j)["discard_unpacked_layers"]' <<<"$images")" true
  equal "$(json '{name: mirror["endpoint"] for name, mirror in j["registry"]["mirrors"].items()}' <<<"$images")" \
    '{"docker.io": ["https://mirror.example.org"], "quay.io": ["https://node.example.org"]}'
  equal "$(json 'j["disabled_plugins"]' <<<"$dump")" '["io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.native"]'
  equal "$(ctr plugins ls | grep -c ' native ')" 0
  curl -fsS http://127.0.0.1:1338/v1/metrics >/dev/null
}

cat >/etc/containerd/config.toml <<'TOML'
version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
enable_selinux = true
selinux_category_range = 77
cni.bin_dir = "/usr/lib/cni"
registry.mirrors."docker.io".endpoint = ["https://old.example.org"]
registry.mirrors."quay.io".endpoint = ["https://node.example.org"]
TOML
for host in 'schema 2' 'its own dump'; do
  for name in two three; do check "drop-in $name on $host" takes_effect "$name"; done
  containerd config dump | sed '/^imports/d' >/tmp/dump
  mv /tmp/dump /etc/containerd/config.toml
done

rm /etc/containerd/config.toml
for name in bookworm trixie forky; do check "every key of $name's containerd" only "$name"; done
