# What a handler requires of the running node.

# Distributions create /dev/kvm ahead of its driver, so only opening it tells.
has_device() {
	{ [ -c "$1" ] || [ -b "$1" ]; } && { [ "$1" != /dev/kvm ] || (: <>/dev/kvm) 2>/dev/null; }
}

# unmet_needs HANDLER-TABLE: prints each requirement that does not hold.
unmet_needs() (
	if lookup requires.kernel "$1" && is_before "$(uname -r)" "$value"; then
		echo "needs Linux $value, and the node has $(uname -r)"
	fi
	for device in $(values_below requires.devices. "$1"); do
		has_device "$device" || echo "needs the device $device, which the node lacks or cannot open"
	done
	for sysctl in $(below requires.sysctls. "$1"); do
		key=${sysctl%"$tab"*} least=${sysctl#*"$tab"}
		found=$(cat "/proc/sys/$(echo "$key" | tr . /)" 2>/dev/null)
		awk -v found="$found" -v least="$least" 'BEGIN { exit found == "" || found + 0 < least + 0 }' ||
			echo "needs the sysctl $key to be at least $least, and the node has ${found:-no such setting}"
	done
	[ -n "$containerd_version" ] || return 0
	if lookup requires.containerd "$1" && is_before "$containerd_version" "$value"; then
		echo "needs containerd $value, and the node has $containerd_version"
	fi
	number=0
	while first=$(value_of requires.containerd_except.$number.0 "$1"); do
		last=$(value_of requires.containerd_except.$number.1 "$1")
		is_before "$containerd_version" "$first" || is_before "$last" "$containerd_version" ||
			echo "does not work with containerd $first to $last, and the node has $containerd_version"
		number=$((number + 1))
	done
)

check_needs() {
	# Another containerd is about to run, and `handler_fault` judges that one.
	[ -z "$swaps_containerd" ] || containerd_version=''
	lacking=$(for handler in $(handlers_in "$manifest"); do
		unmet_needs "$(handler_in "$handler" "$manifest")" | sed "s/^/the handler $handler /"
	done)
	[ -z "$lacking" ] || die $unfit "this node lacks what $title requires: $(joined "$lacking" '; ')"
}

# programs_of HANDLER-TABLE: prints its shim and the runtime that the shim calls, by path or by name.
programs_of() {
	lookup runtime_type "$1"
	type=$value
	value_of shim "$1" || [ "$runtime_kind" = crio ] || echo "$type" | sed 's/.*\.\([^.]*\)\.\([^.]*\)$/containerd-shim-\1-\2/'
	value_of binary "$1" || value_of options.BinaryName "$1" || value_of options.binary_name "$1" || case $type in
	io.containerd.runc.v2) echo runc ;;
	io.containerd.runsc.v1) echo runsc ;;
	esac
}

# find_program PROGRAM: prints the file that the runtime would run.
find_program() (
	case $1 in
	*/*) [ -f "$1" ] && [ -x "$1" ] && echo "$1" ;;
	*)
		own=$(readlink "/proc/$runtime_pid/exe")
		search=$(tr '\0' '\n' <"/proc/$runtime_pid/environ" | sed -n 's/^PATH=//p')
		IFS=:
		for directory in /opt/containerd/bin ${search:-$PATH} "${own%/*}"; do
			find_program "$directory/$1" && return
		done
		return 1
		;;
	esac
)
