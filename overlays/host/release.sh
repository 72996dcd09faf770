# Takes back what an extension has done outside /usr, but for what `steps` still asks for.
# The set-up script shares this file with the installer. Each of them defines `tell KIND TEXT`.

# Each extension has a record here, with PATH<tab>FINGERPRINT<tab>VERSION for all that it has created.
host_records=$store/host
# Sysctls last until the next boot, and so does what this directory says of them.
host_state=/run/nodegraft-host
host_draft='.#nodegraft-host'

# steps_of KIND: prints the rows of that kind, without it.
steps_of() {
	below "$1$tab" "$steps"
}

# rows_of_others DIRECTORY SUFFIX: prints the tables that the other extensions have there.
rows_of_others() {
	for table_file in $(list_directory "$1" "*$2"); do
		[ "${table_file##*/}" = "$name$2" ] || read_file "$table_file"
	done
}

# The units of several extensions start side by side, and may share a file or a sysctl.
lock_host() {
	[ -z "$baking" ] || return 0
	mkdir -p $host_state && exec 8<$host_state && flock 8
}

read_records() {
	record=$(read_file "$host_records/$name") others=$(rows_of_others $host_records '')
}

# save_record TABLE: the digests may be those of secrets, so the directory is for root alone.
save_record() {
	new_record=$(printf '%s\n' "$1" | sed '/^$/d' | sort -u)
	[ "$new_record" != "$record" ] || return 0
	if [ -z "$new_record" ]; then
		delete "$host_records/$name" && prune $host_records
	else
		resolve $host_records
		mkdir -p "$root$real" && chmod 700 "$root$real" && write_file "$host_records/$name" "$new_record"
	fi && record=$new_record
}

# fingerprint_of PATH: prints nothing where nothing stands. A new mode or owner counts as an edit.
fingerprint_of() {
	stands "$1" || return 0
	if [ -h "$root$real" ]; then
		echo "link $(readlink "$root$real" | sha256sum | cut -c -64)"
	elif [ -d "$root$real" ]; then
		echo directory
	elif [ -f "$root$real" ]; then
		echo "$(stat -c %a:%u:%g "$root$real") $(sha256_of "$root$real")"
	else
		echo special
	fi
}

# is_recorded PATH FINGERPRINT TABLE
is_recorded() {
	case $newline$3 in *"$newline$1$tab$2$tab"*) ;; *) return 1 ;; esac
}

# note_change PATH: systemd has loaded its units by now, so it sees a change to them only after a reload.
note_change() {
	case $1 in /etc/systemd/system*) needs_reload=yes ;; esac
}

reload_units() {
	[ -z "${needs_reload-}" ] || systemctl daemon-reload
}

# release_path PATH FINGERPRINT: fails if the path is ours and cannot be deleted.
release_path() {
	current=$(fingerprint_of "$1")
	! stands "${1%/*}/$host_draft" || rm -f "$root$real"
	if [ -z "$current" ] || is_recorded "$1" "$current" "$others"; then
		return 0
	elif [ "$current" != "$2" ]; then
		is_recorded "$1" "$current" "$record" || tell note "$1 stays, since it was edited"
	elif [ "$current" = directory ]; then
		prune "$1"
	else
		note_change "$1"
		delete "$1" 2>/dev/null
	fi
}

# The rows are taken in reverse, so that a directory is empty by its turn.
release_files() {
	wanted_files=$(steps_of file | cut -f 1) wanted_directories=$(steps_of parent) wanted_by_tmpfiles=$(steps_of creates)
	kept_rows=''
	for entry in $(printf '%s\n' "$record" | sort -r); do
		path=${entry%%"$tab"*} fingerprint=${entry#*"$tab"}
		fingerprint=${fingerprint%"$tab"*} still_wanted=$wanted_files
		[ "$fingerprint" != directory ] || still_wanted=$wanted_directories
		if ! is_among "$path" "$still_wanted$newline$wanted_by_tmpfiles"; then
			release_path "$path" "$fingerprint" && continue
			tell warning "$path stays, since its directory is read-only"
		fi
		kept_rows=$kept_rows$newline$entry
	done
	save_record "$kept_rows" || tell warning "cannot write $host_records/$name"
}

# run_systemd PROGRAM ARGUMENT...: prints the program's complaints.
run_systemd() (
	PATH=$PATH:/usr/lib/systemd
	SYSTEMD_LOG_TARGET=console SYSTEMD_LOG_LEVEL=notice "$@" 2>&1
)

# sysctl_value PATH: the path is below /proc/sys.
sysctl_value() {
	tr -s '\t\n' '  ' 2>/dev/null <"/proc/sys/$1" | sed 's/ $//'
}

# configure_sysctls LIST: gives these settings the values of the node's sysctl.d files, and leaves all others alone.
configure_sysctls() {
	[ -n "$1" ] || return 0
	# shellcheck disable=SC2046 # a list of options
	run_systemd systemd-sysctl $(printf '%s\n' "$1" | sed 's|^|--prefix=/|')
}

# The table of an extension's sysctls has the keys `before PATH`, `after PATH` and `wanted PATH`.
read_sysctl_tables() {
	sysctls=$(read_file "$host_state/$name.sysctls") their_sysctls=$(rows_of_others $host_state .sysctls)
}

# carries_pod_traffic PATH: a network plug-in that has found forwarding on does not look at it again.
carries_pod_traffic() {
	case $1 in net/ipv4/ip_forward | net/ipv[46]/conf/*/forwarding) ;; *) return 1 ;; esac
	has /var/lib/kubelet/pods || has /var/lib/k0s/kubelet/pods || [ -n "$(list_directory /run/netns)" ]
}

# release_sysctls LIST: restores all but these. One that somebody has set since keeps that value.
release_sysctls() {
	restored=''
	for entry in $(below 'before ' "$sysctls"); do
		path=${entry%%"$tab"*} before=${entry#*"$tab"}
		if is_among "$path" "$1" || [ ! -e "/proc/sys/$path" ]; then continue; fi
		current=$(sysctl_value "$path")
		! lookup "after $path" "$sysctls" || [ "$value" = "$current" ] || continue
		if [ "$current" = 1 ] && [ "$before" = 0 ] && carries_pod_traffic "$path"; then
			tell note "the sysctl $path stays on until the next boot, since the pods' network needs it"
			continue
		fi
		restored=$restored$path$newline
		if lookup "before $path" "$their_sysctls" || [ "$current" = "$before" ]; then continue; fi
		printf '%s\n' "$before" 2>/dev/null >"/proc/sys/$path" || tell warning "the sysctl $path does not take its old value, $before"
	done
	configure_sysctls "${restored%"$newline"}" >/dev/null
}

# Succeeds if udev is running, and has read its rules again.
reload_udev() {
	systemctl is-active --quiet systemd-udevd.service && udevadm control --reload
}
