#!/bin/sh
# For runtimes that read a directory of drop-ins: copies each extension's file there before the unit starts.
#   k3s|rke2|k0s|crio UNIT   fills that system's directories
#   sweep                    empties them again
# A link would not do: once the extension is gone, one that dangles stops containerd.

# The first line of every file that is ours to replace or delete.
mark='# Written by nodegraft at each start. Edits are lost.'
state=/run/nodegraft-sweep
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
unset NOTIFY_SOCKET
umask 077

warn() {
	printf '<4>nodegraft: %s\n' "$1" >&2
}

is_ours() {
	[ -f "$1" ] && [ ! -L "$1" ] && IFS= read -r first <"$1" && [ "$first" = "$mark" ]
}

sweep() {
	for file in "$1"/*.toml "$1"/*.conf; do
		if is_ours "$file"; then rm -f "$file"; fi
	done
}

# Empties directory $1 of our files, now and when the unit stops.
claim() {
	sweep "$1"
	printf '%s\n' "$1" >>"$state/folders"
}

# Writes standard input to $1, unless that is the node's own file.
put() {
	if [ -e "$1" ] || [ -L "$1" ]; then
		warn "$1 is not nodegraft's, so it stays, and the extension's is not used"
	elif ! { (umask 022 && mkdir -p "${1%/*}") && { echo "$mark" && cat; } >"$state/new" &&
		cp "$state/new" "${1%/*}/.nodegraft" && mv "${1%/*}/.nodegraft" "$1"; }; then
		warn "cannot write $1"
	fi
}

# Puts each extension's file $1 into directory $2, under a name with suffix $3, through the sed script $4.
fill() {
	for source in /usr/lib/nodegraft/v1/*/"$1.$driver.toml"; do
		[ -f "$source" ] || continue
		name=${source%/*}
		sed "${4-}" "$source" | put "$2/99-nodegraft-${name##*/}.$3"
	done
}

# Prints the last value that the files give key $1, which is YAML or TOML.
last_value() {
	key=$1 && shift
	cat "$@" 2>/dev/null | sed -n "s/^[[:space:]]*${key}[[:space:]]*[=:][[:space:]]*[\"']\{0,1\}\([^\"'#[:space:]]\{1,\}\).*/\1/p" | tail -n 1
}

# Sets `driver` to what the files give runc, or else to $1.
read_driver() {
	driver=$1 && shift
	table='^[[:space:]]*\['
	case $(cat "$@" 2>/dev/null | sed -n "/$table.*runtimes\.[\"']\{0,1\}runc[\"']\{0,1\}\.options/,/$table/p" | last_value SystemdCgroup) in
	true) driver=systemd ;;
	false) driver=cgroupfs ;;
	esac
}

fill_rancher() {
	data=$(printf '%s\n' "$command" | sed -n 's/.* \(--data-dir\|-d\)[= ]\([^ ]*\).*/\2/p')
	[ -n "$data" ] || data=$(printenv "$2_DATA_DIR")
	[ -n "$data" ] || data=$(last_value data-dir "/etc/rancher/$1/config.yaml" "/etc/rancher/$1/config.yaml.d/"*.yaml)
	directory=${data:-/var/lib/rancher/$1}/agent/etc/containerd
	# Which of the two is imported depends on the template.
	claim "$directory/config-v3.toml.d"
	claim "$directory/config.toml.d"
	usual=cgroupfs
	if grep -qsw cpuset /sys/fs/cgroup/cgroup.controllers || [ -d /sys/fs/cgroup/cpuset ]; then usual=systemd; fi
	read_driver $usual "$directory"/*.tmpl "$directory"/*.d/*.toml
	fill containerd.3 "$directory/config-v3.toml.d" toml
	fill containerd.2 "$directory/config.toml.d" toml
	if [ -e "$directory/config.toml" ] && ! grep -q '^[[:space:]]*imports.*\.toml\.d/' "$directory/config.toml"; then
		warn "$directory/config.toml imports no drop-ins, so the extensions have no effect: $1 is too old, or a template leaves \`imports\` out"
	fi
}

# A file of the wrong schema would stop k0s, so without a version there is none.
fill_k0s() {
	directory=/etc/k0s/containerd.d
	claim $directory
	program=${command#*path=}
	minor=$("${program%% ;*}" version 2>/dev/null </dev/null | sed -n '1s/^v1\.\([0-9]\{1,\}\)\..*/\1/p')
	if [ -z "$minor" ]; then
		warn "cannot tell the version of k0s, so the extensions have no effect"
		return
	fi
	read_driver cgroupfs $directory/*.toml
	fill "containerd.$((minor < 36 ? 2 : 3))" $directory toml
	if [ -e /etc/k0s/containerd.toml ] && ! grep -q '^# k0s_managed=true' /etc/k0s/containerd.toml; then
		warn "k0s does not manage /etc/k0s/containerd.toml, so the extensions have no effect"
	fi
}

fill_crio() {
	directory=/etc/crio/crio.conf.d
	claim $directory
	set -- /etc/crio/crio.conf $directory/*
	driver=$(last_value cgroup_manager "$@")
	[ "$driver" = cgroupfs ] || driver=systemd
	# CRI-O does not start if a handler names no conmon, and none is on the PATH.
	conmon=$(last_value monitor_path "$@")
	case $conmon in /*conmon) ;; *) conmon=$(PATH=$PATH:/usr/libexec/crio command -v conmon) ;; esac
	fill crio.conf $directory conf "s|^monitor_path = \"\"|monitor_path = \"$conmon\"|"
	grep -ls '^monitor_path = ""' $directory/99-nodegraft-*.conf | while IFS= read -r file; do
		warn "there is no conmon, so $file is left out"
		rm -f "$file"
	done
	# gVisor's shim reads `grouping` from here too, and some releases from nowhere else.
	claim /run/containerd/runsc
	if grep -qs runsc $directory/99-nodegraft-*.conf && [ ! -e /etc/containerd/runsc/config.toml ]; then
		echo 'grouping = true' | put /run/containerd/runsc/config.toml
	fi
}

if [ "$1" = sweep ]; then
	while IFS= read -r directory; do sweep "$directory"; done <"$state/folders"
	exec rm -rf "$state"
fi

mkdir -p "$state" && cp "$0" "$state/place.sh" && : >"$state/folders" || exit
# A transient unit outlasts the extension and a reload, and is stopped with the runtime's.
systemctl is-active --quiet nodegraft-sweep.service ||
	systemd-run --quiet --no-block --collect --remain-after-exit --unit=nodegraft-sweep \
		--description="Take nodegraft's drop-ins away when $2 stops" --property="PartOf=$2" --property="Before=$2" \
		--property="ExecStop=-/bin/sh $state/place.sh sweep" /bin/sh -c : ||
	warn "the drop-ins will stay when the extensions are removed"
command=$(systemctl show --property ExecStart --value "$2")
case $1 in
k3s) fill_rancher k3s K3S ;;
rke2) fill_rancher rke2 RKE2 ;;
k0s) fill_k0s ;;
crio) fill_crio ;;
esac
