# shellcheck shell=bash
# A lab job. Prints how many microseconds containerd takes to start, in turn with and without the extension.
for _ in {1..15}; do
  for state in merge unmerge; do
    systemctl stop containerd
    systemd-sysext unmerge 2>/dev/null
    systemd-sysext "$state" 2>/dev/null
    systemctl daemon-reload
    systemctl reset-failed containerd 2>/dev/null || true
    started=${EPOCHREALTIME/./}
    systemctl start containerd
    echo "$state $((${EPOCHREALTIME/./} - started))"
    [[ $state == unmerge ]] || grep -qx status=composed /run/nodegraft/state || exit 1
  done
done
