# shellcheck shell=bash
# Merges each image of /var/images on its own, so that none lends another a library.

runs_beside_containerd() {
  local package=$1 command=$2
  rm -rf /var/lib/extensions/*
  mv "/var/images/$package" /var/lib/extensions/
  systemd-sysext refresh
  test -e "/usr/lib/extension-release.d/extension-release.$package"
  cd "$(mktemp -dp /var/tmp)" || return
  eval "$command" </dev/null
  restart_containerd
  equal "$(cri handlers)" runc
}

cri wait
while read -r package command <&3; do
  check "$package" runs_beside_containerd "$package" "$command"
done 3< <(grep -v '^#' /job/packages.txt)
