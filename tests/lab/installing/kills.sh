# SIGKILL before each step that changes the node. The other entry point settles what is left.
programs='mv systemctl systemd-sysext curl'
steps='mv:*/var/lib/* | systemctl:*restart* | systemd-sysext:refresh | curl:*/StopPodSandbox'

# killed_at STEP VERB NAME VERSION: fails if the command has fewer steps.
killed_at() {
  local program
  echo "$1" >/run/steps-left
  for program in $programs; do
    # shellcheck disable=SC2016 # the wrapper expands these
    wrap "$program" 'case ${0##*/}:$* in '"$steps"')
      left=$(($(cat /run/steps-left) - 1)) && echo $left >/run/steps-left
      [ $left != 0 ] || { echo "killed before ${0##*/} $*" >&2 && kill -KILL 0; } ;;
    esac'
  done
  command_for "${@:2}"
  setsid -w "${words[@]}" >/run/said 2>&1 || true
  tidy_up
  cat /run/said
  (($(cat /run/steps-left) == 0))
}

# Prints the version of `small` that the next boot would merge, or `none`.
version_on_disk() {
  local version
  [[ -e $image ]] || { echo none && return; }
  for version in 1 2 broken; do
    ! cmp -s "$image" /job/out/$version/small/amd64/small.raw || { echo $version && return; }
  done
  echo damaged
}

# survives PREPARATION OLD NEW VERB NAME VERSION: the versions OLD and NEW may be `none`.
survives() {
  local step=1 version
  while true; do
    eval "$1"
    killed_at $step "${@:4}" || break
    contains " $2 $3 " " $(version_on_disk) "
    cri wait
    # Nothing of this name is installed, so this run does no more than settle.
    entry=$(other_entry) attempt remove other 1
    contains "$said" "not installed"
    version=$(version_on_disk)
    contains " $2 ${3/broken/} " " $version "
    if [[ $version == none ]]; then is_bare; else runs "$version"; fi
    equal "$(cri pods)" ""
    step=$((step + 1))
  done
  ((step > 5))
}

given_an_upgrade() { [[ $(version_on_disk) == 2 ]] || { given 1 && given 2; }; }

case_an_upgrade_survives_each_kill() { survives "given 1" 1 2 install small 2; }
case_a_failing_upgrade_survives_each_kill() { survives "given 1" 1 broken install small broken; }
case_a_rollback_survives_each_kill() { survives given_an_upgrade 2 1 rollback small 2; }
case_a_removal_survives_each_kill() { survives "given 1" 1 none remove small 1; }
case_a_first_install_survives_each_kill() { survives given none 1 install small 1; }

files_below() { (cd "$1" && find . ! -type d -printf '%p %s %l\n' | sort); }

# In a root that is being baked, every change of a file is a step, and the same command runs again.
case_a_baked_root_survives_each_kill() {
  local programs='mv ln rm mkdir rmdir' steps='*' command step root=/var/tmp/root
  mkdir -p /var/tmp/start/{etc,usr/bin,var/lib}
  cp /etc/os-release /var/tmp/start/etc/
  cp /usr/bin/systemd-sysext /var/tmp/start/usr/bin/
  for command in "install small 1" "install small 2" "remove small 2"; do
    read -ra command <<<"$command"
    cp -a /var/tmp/start /var/tmp/end
    succeeds "${command[@]}" --root /var/tmp/end
    for ((step = 1; ; step++)); do
      rm -rf $root
      cp -a /var/tmp/start $root
      killed_at $step "${command[@]}" --root $root || break
      lacks "$(image=$root$image version_on_disk)" damaged
      entry=$(other_entry) attempt "${command[@]}" --root $root
      diff <(files_below /var/tmp/end) <(files_below $root)
    done
    ((step > 5))
    rm -r /var/tmp/start
    mv /var/tmp/end /var/tmp/start
  done
}
