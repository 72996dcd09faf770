# shellcheck shell=bash
# The control plane, outside the VM: emulated, it would leave the node no CPU.
# shellcheck source=../node/cluster.sh
source /job/lab/cluster.sh

# There is no systemd here.
start_part() { "/job/bin/$1" "${@:2}" 2>&1 | sed -un '/^F[0-9]\|^Error/p' & }
await_part() { eventually 120 "${@:2}" >/dev/null; }

start_control_plane
