# shellcheck shell=bash
# Sourced by the lab scripts: where things are kept, and Debian packages from any suite.
set -euo pipefail

LAB=${LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/nodegraft-lab}
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
mkdir -p "$LAB"

# The Debian mirror this machine already uses.
mirror() {
  # shellcheck disable=SC2016 # apt expands this
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n '1s|/$||p'
}

# suite_apt SUITE ARG...: apt-get against SUITE alone, leaving the machine's own apt state untouched.
suite_apt() {
  local suite=$1 state=$LAB/apt/$1
  shift
  local options=(-qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o APT::Sandbox::User=root)
  if [[ ! -e $state/updated ]]; then
    mkdir -p "$state/lists/partial"
    printf "%s [signed-by=$KEYRING] $(mirror) $suite main\n" deb deb-src >"$state/sources.list"
    apt-get "${options[@]}" update
    touch "$state/updated"
  fi
  apt-get "${options[@]}" "$@"
}

# On a busy machine an emulated guest misjudges the TSC's rate, and then every timeout in it comes far too soon.
# It reads this machine's TSC, which counts half of the BogoMIPS.
tsc_khz() {
  awk '/^bogomips/ { printf "%d", $3 * 500; exit }' /proc/cpuinfo
}

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# take_lock NAME: waits until no other process holds NAME, and holds it until this one ends.
take_lock() {
  local descriptor
  exec {descriptor}>"$LAB/$1.lock"
  flock "$descriptor"
}
