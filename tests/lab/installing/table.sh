# shellcheck shell=bash
# What every case of the table uses. The test sets `entry` to nodegraft or install.sh.
# shellcheck source=../node/container.sh
source /job/lab/container.sh
entry=${entry:?}
features=/etc/kubernetes/node-feature-discovery/features.d
units=/etc/systemd/system
image=/var/lib/extensions/small.raw

# command_for VERB NAME VERSION FLAG...: sets `words` to that command of the entry point.
command_for() {
  local output=/job/out/$3/$2
  case $entry:$1 in
  install.sh:*) words=(sh "$output/install/install.sh" "$1" "${@:4}") ;;
  nodegraft:install) words=(nodegraft node install "$output" "${@:4}") ;;
  nodegraft:status) words=(nodegraft node status "${@:4}") ;;
  nodegraft:*) words=(nodegraft node "$1" "$2" "${@:4}") ;;
  esac
}

# attempt VERB NAME VERSION FLAG...: runs it, and sets `said` and `exited`.
attempt() {
  command_for "$@"
  exited=0
  said=$("${words[@]}" 2>&1) || exited=$?
  printf '$ %s\n%s\n' "${words[*]}" "$said"
}

# succeeds VERB NAME VERSION FLAG...
succeeds() {
  attempt "$@"
  equal "$exited" 0
}

# refused STATUS WORDS VERB NAME VERSION FLAG...: it fails, says WORDS, and leaves the node as it was.
# STATUS is install.sh's, since nodegraft has only 1.
refused() {
  local before
  before=$(describe_node)
  attempt "${@:3}"
  if [[ $entry == install.sh ]]; then equal "$exited" "$1"; else equal "$exited" 1; fi
  contains "$said" "$2"
  diff <(echo "$before") <(describe_node)
}

other_entry() { if [[ $entry == nodegraft ]]; then echo install.sh; else echo nodegraft; fi; }
invocation() { systemctl show --value --property InvocationID containerd; }

# The service that renews Node Feature Discovery's files follows each start of containerd.
labels_are_settled() { [[ $(systemctl is-active nodegraft-labels.service) != activ* ]]; }

# Prints all that a change may touch: files, the merge, containerd's configuration, and pods.
describe_node() {
  eventually 30 labels_are_settled
  find /etc/{systemd/system,kubernetes,extensions} /{run,var/lib}/extensions /var/lib/nodegraft \
    -type d -print -o -printf '%p %s %l\n' 2>/dev/null | sort
  cat /usr/.systemd-sysext/extensions /run/small 2>/dev/null || true
  cri status | sed -n '/^ "config": {/,/^ }/p'
  cri pods
  find /sys/fs/cgroup -name '*nodegraft_probe*'
}

is_bare() { diff /run/bare-node <(describe_node); }

# runs VERSION: `small` is whole in that version, and nothing is left of any change.
runs() {
  cmp $image "/job/out/$1/small/amd64/small.raw"
  equal "$(ls -A /var/lib/extensions) $(find /var/lib/nodegraft -name journal -o -name '.#*')" "small.raw "
  equal "$(cat /run/small)" "$1"
  grep -q "\"version\": \"$1\"" /usr/lib/nodegraft/v1/small/manifest.json
  equal "$(cri handlers)" "extra runc"
}

# given [VERSION]: brings the node to where it has that version of `small` and no other extension, or none.
given() {
  local file name
  for file in /var/lib/extensions/*.raw; do
    name=$(basename "$file" .raw)
    [[ -e $file && ($name != small || $# == 0) ]] || continue
    nodegraft node remove "$name" --force
  done
  if (($# == 0)); then
    is_bare
  elif ! cmp -s $image "/job/out/$1/small/amd64/small.raw"; then
    succeeds install small "$1"
  fi
}

# afterwards COMMAND: runs when the case has ended, whatever its result. The last one runs first.
afterwards() { echo "$1" >>/run/afterwards; }

tidy_up() {
  local commands
  commands=$(tac /run/afterwards)
  : >/run/afterwards
  eval "$commands"
}

# drop_in TEXT [NAME]: adds to containerd's unit until the case has ended.
drop_in() {
  local file=/run/systemd/system/containerd.service.d/${2:-case}.conf
  mkdir -p "${file%/*}"
  printf '[Service]\n%s\n' "$1" >"$file"
  systemctl daemon-reload
  afterwards "rm $file; systemctl daemon-reload"
}

# start_pod NAME HANDLER: it runs until the case has ended.
start_pod() {
  cri run "$1" "$2" 'trap exit TERM; sleep 3600 & wait'
  afterwards "cri rm $1"
}

# wrap PROGRAM SCRIPT: until the case has ended, the installer runs SCRIPT before each call of PROGRAM.
wrap() {
  mkdir -p /run/wrappers
  # shellcheck disable=SC2016 # the wrapper expands these
  printf '#!/bin/sh\nPATH=${PATH#*:}\n%s\nexec %s "$@"\n' "$2" "$1" >"/run/wrappers/$1"
  chmod +x "/run/wrappers/$1"
  afterwards "rm -f /run/wrappers/$1"
}

# Runs each function whose name starts with `case_`, in the order in which the job defines them.
run_cases() {
  local name
  cri wait
  allow_images
  allow_pods
  mkdir -p $features
  describe_node >/run/bare-node
  : >/run/afterwards
  PATH=/run/wrappers:$PATH
  while read -r name <&3; do
    check "$entry: ${name//_/ }" "case_$name"
    tidy_up
  done 3< <(sed -n 's/^case_\([a-z0-9_]*\)().*/\1/p' /job/script.sh | grep -E "${only:-.}")
  check "$entry: the last removal leaves nothing" given
}
