# shellcheck shell=bash
# A lab job. Starts containerd with no extension and with each one alone, in turn. For each start it prints the
# extension, the microseconds that `systemctl start` takes, and the microseconds of CPU time that the whole node uses.
mkdir -p /run/extensions
extensions=(/var/lib/extensions/*)
extensions=("${extensions[@]##*/}")

read_cpu_time() { read -r _ cpu_time </sys/fs/cgroup/cpu.stat; }

for _ in {1..15}; do
  for chosen in none "${extensions[@]}"; do
    systemctl stop containerd
    systemd-sysext unmerge 2>/dev/null
    rm -rf /run/extensions/*
    # An empty directory masks the extension of its name.
    for name in "${extensions[@]}"; do [[ $name == "$chosen" ]] || mkdir "/run/extensions/$name"; done
    systemd-sysext merge 2>/dev/null
    systemctl daemon-reload
    systemctl reset-failed containerd 2>/dev/null || true
    read_cpu_time
    cpu_before=$cpu_time started=${EPOCHREALTIME/./}
    systemctl start containerd
    took=$((${EPOCHREALTIME/./} - started))
    # What follows a start counts as CPU time too.
    sleep 0.3
    read_cpu_time
    echo "start $chosen $took $((cpu_time - cpu_before))"
    [[ $chosen == none ]] || grep -qx status=composed /run/nodegraft/state || exit 1
  done
done
