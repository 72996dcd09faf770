# Kernel modules, sysctls and udev rules.

load_modules() {
	[ -n "$(steps_of modules-load)" ] || return 0
	# shellcheck disable=SC2046 # a list of files
	said=$(run_systemd systemd-modules-load $(steps_of modules-load))
	[ -z "$said" ] || tell warning "$said"
	# systemd-modules-load passes over a module that is missing or on the deny list.
	for module in $(steps_of module); do
		[ -d "/sys/module/$module" ] || tr - _ 2>/dev/null <"/usr/lib/modules/$(uname -r)/modules.builtin" | grep -qF "/$module.ko" ||
			tell fault "the kernel module $module is not loaded"
	done
}

# Prints the settings that the extension's sysctl.d files name, as paths below /proc/sys.
named_sysctls() (
	patterns=$(steps_of sets)
	cd /proc/sys || exit
	set +f
	for path in $patterns; do [ ! -f "$path" ] || printf '%s\n' "$path"; done
)

# note_rival_sysctl PATH VALUE
note_rival_sysctl() {
	! lookup "wanted $1" "$their_sysctls" || [ "$value" = "$2" ] || echo "another extension sets the sysctl $1 to $value, not $2"
}

# Prints each setting's value from before any extension set it.
first_values() {
	for path in $sysctl_paths; do
		lookup "before $path" "$sysctls$newline$their_sysctls" || value=$(sysctl_value "$path")
		printf 'before %s\t%s\n' "$path" "$value"
	done
}

# check_sysctl PATH VALUE: the kernel may print a value that is not a list of numbers in its own way.
check_sysctl() {
	if [ ! -e "/proc/sys/$1" ]; then
		case $1 in
		net/*/conf/*/* | net/*/neigh/*/*) tell warning "the sysctl $1 waits for its network interface" ;;
		*) tell fault "the kernel has no sysctl $1; if a module brings it, add that to host.modules" ;;
		esac
		return
	fi
	current=$(sysctl_value "$1")
	case "$current " in "$2 "*) return ;; esac
	case $2 in *[!0-9\ -]* | *[0-9]-*) [ -n "$said" ] || [ ! -w "/proc/sys/$1" ] || return 0 ;; esac
	tell fault "the sysctl $1 is '$current', not '$2'${said:+: $said}"
}

set_sysctls() {
	read_sysctl_tables
	sysctl_paths=$(named_sysctls) rivals=$(each sysctl note_rival_sysctl)
	[ -z "$rivals" ] || { tell fault "$rivals" && return; }
	release_sysctls "$sysctl_paths"
	sysctls=$(first_values && steps_of sysctl | sed 's/^/wanted /')
	printf '%s\n' "$sysctls" >"$host_state/$name.sysctls"
	said=$(configure_sysctls "$sysctl_paths")
	[ -z "$said" ] || tell warning "$said"
	for path in $sysctl_paths; do printf 'after %s\t%s\n' "$path" "$(sysctl_value "$path")"; done >>"$host_state/$name.sysctls"
	each sysctl check_sysctl
}

# trigger_matching OPTION KIND: has the devices that the rules name added again. For a network interface,
# that would reset the sysctls that the network plug-in has given it.
trigger_matching() {
	[ -n "$(steps_of "$2")" ] || return 0
	# shellcheck disable=SC2046 # a list of options
	udevadm trigger --action=add --subsystem-nomatch=net $(steps_of "$2" | sed "s/^/$1=/")
}

# New rules do nothing to a device until it has another event. A `change` event would take away
# the links of every rule that is for `add` alone, the node's own too.
trigger_devices() {
	[ -n "$(steps_of rules)" ] || return 0
	if [ "$(systemctl is-system-running)" = initializing ]; then
		udevadm trigger --action=add
	else
		trigger_matching --subsystem-match subsystem
		trigger_matching --sysname-match device
		! is_among net "$(steps_of subsystem)" || udevadm trigger --action=change --subsystem-match=net
	fi
	udevadm settle --timeout=60 || tell warning "udev is still busy with the new rules"
}
