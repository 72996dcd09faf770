# shellcheck shell=bash
# What each job of the node commands starts with.

# refused WORDS ARGUMENT...: `nodegraft node ARGUMENT...` exits 1 and says WORDS.
refused() {
  local words=$1 output status=0
  shift
  output=$(nodegraft node "$@" 2>&1) || status=$?
  echo "$output"
  equal "$status" 1
  contains "$output" "$words"
}

# reported EXPRESSION: over `node status --json`, whatever its exit status.
reported() { { nodegraft node status --json || true; } | json "$1"; }

invocation() { systemctl show --value --property InvocationID containerd; }
configuration() { cri status | json 'j["config"]'; }

# All that an install may leave on disk.
traces() {
  find /etc/systemd/system /etc/kubernetes /{etc,run,var/lib}/extensions /{run,var/lib}/nodegraft* 2>/dev/null | sort
}

cri wait
