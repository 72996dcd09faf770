# shellcheck shell=bash
# Two gVisor handlers, each with its own programs and flags.

# runs_a_pod HANDLER DIRECTORY FLAG
runs_a_pod() {
  cri run "$1" "$1" 'exec sleep 3600' >/dev/null
  contains "$(cri exec "$1" dmesg)" 'Starting gVisor'
  local sandbox
  sandbox=$(pgrep -f "^runsc-sandbox.* $3( |\$)")
  # The sandbox has a root of its own, so the path that it was started from is not to be had.
  equal "$(stat -Lc %s "/proc/$sandbox/exe")" "$(stat -c %s "$2/runsc")"
  pgrep -f "^$2/containerd-shim-runsc-v1 "
}

cri wait
load-images
check 'the two programs differ' fails test "$(stat -c %s /usr/bin/runsc)" = "$(stat -c %s /usr/lib/canary/runsc)"
check 'a stable pod' runs_a_pod runsc /usr/bin --host-uds=open
check 'a canary pod beside it' runs_a_pod canary /usr/lib/canary --overlay2=none
check 'both still run' equal "$(pgrep -cf '^runsc-sandbox')" 2
