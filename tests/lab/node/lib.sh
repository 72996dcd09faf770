# shellcheck shell=bash
# What every job starts with: named cases and assertions. Any failing command fails its case or,
# outside a case, ends the job.
set -Eeu
shopt -s inherit_errexit
PATH=/job/bin:/job/lab:$PATH
failed_cases=()
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
trap 'finish $?' EXIT

finish() {
  local status=$1
  if ((${#failed_cases[@]})); then
    printf 'failed: %s\n' "${failed_cases[@]}"
    status=1
  fi
  if ((status)); then
    echo "--- the end of containerd's journal, less what is only informative"
    journalctl -q -o cat -u containerd | sed '/ level=info /d' | tail -n 25 | cut -c -400
  fi
  exit "$status"
}

# check NAME COMMAND...: one case, in a subshell. The job goes on if it fails, and only then shows its output.
check() {
  local name=$1 output status started=$SECONDS on_error
  shift
  output=$(mktemp)
  on_error=$(trap -p ERR)
  # `if` and `||` would switch errexit off inside the case.
  set +e
  trap - ERR
  (
    set -e
    eval "$on_error"
    "$@"
  ) >>"$output" 2>&1
  status=$?
  set -e
  eval "$on_error"
  if ((status == 0)); then
    echo "ok: $name ($((SECONDS - started)) s)"
  else
    echo "FAILED: $name ($((SECONDS - started)) s)"
    sed 's/^/    /' "$output"
    failed_cases+=("$name")
  fi
}

# fail MESSAGE
fail() {
  echo "$*" >&2
  exit 1
}

# equal ACTUAL EXPECTED
equal() { [[ $1 == "$2" ]] || fail "expected \`$2\`, got \`$1\`"; }

# contains TEXT PART
contains() { [[ $1 == *"$2"* ]] || fail "expected \`$2\` in: $1"; }

# lacks TEXT PART
lacks() { [[ $1 != *"$2"* ]] || fail "did not expect \`$2\` in: $1"; }

# fails COMMAND...: use this for `! COMMAND`, which errexit ignores.
fails() { if "$@"; then fail "expected to fail: $*"; fi; }

# eventually SECONDS COMMAND...: repeats the command until it succeeds, and prints what it printed last.
eventually() {
  local deadline=$((SECONDS + $1)) output pause=1
  shift
  [[ -e /run/systemd/container ]] && pause=0.1
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "timed out waiting for: $*"$'\n'"$output"
    sleep $pause
  done
  [[ -z $output ]] || echo "$output"
}

# json EXPRESSION: a Python expression over `j`, the JSON on standard input. Prints text as it is, all else as JSON.
json() {
  python3 -IS -c 'import json, sys
value = eval(sys.argv[1], {"j": json.load(sys.stdin)})
print(value if isinstance(value, str) else json.dumps(value, sort_keys=True))' "$1"
}

# restart_containerd: also waits for CRI, which is ready later than the unit.
restart_containerd() {
  systemctl reset-failed containerd
  systemctl restart containerd
  cri wait
}

# merge_only NAME: masks every other extension, with an empty directory of its name, and merges again.
merge_only() {
  local extension
  mkdir -p /run/extensions
  rm -rf /run/extensions/*
  for extension in /var/lib/extensions/*; do
    [[ ${extension##*/} == "$1" ]] || mkdir "/run/extensions/${extension##*/}"
  done
  systemd-sysext refresh
}
