# shellcheck shell=bash
# What each job about containerd starts with.
# shellcheck source=../node/container.sh
source /job/lab/container.sh

# refused WORDS COMMAND...: the command exits 1 and says WORDS.
refused() {
  local output status=0
  output=$("${@:2}" 2>&1) || status=$?
  echo "$output"
  equal "$status" "${expected_status:-1}"
  contains "$output" "$1"
}

# waits_for_pods WORDS COMMAND...: the same for the installer's exit status 6.
waits_for_pods() { expected_status=6 refused "$@"; }

running_version() { "/proc/$(systemctl show --value --property MainPID containerd)/exe" --version; }

# start_pod NAME HANDLER: its container adds a line to /starts each time that it starts.
start_pod() {
  cri run "$1" "$2" 'echo started >>/starts; trap exit TERM; sleep 3600 & wait'
  cri pid "$1" >"/run/$1.pid"
}

# lives NAME: the pod has the sandbox and the container that it started with.
lives() {
  equal "$(cri pid "$1")" "$(<"/run/$1.pid")"
  equal "$(cri exec "$1" 'cat /starts')" started
}
