# What an extension does outside /usr. Its set-up unit does the work, on a live install as at boot.

tell() {
	say "$@"
}

# host_values LIST FIELD: prints that field of each item in one of the manifest's host settings.
host_values() {
	below "host.$1." "$manifest" | sed -n "s/^[0-9]*$2$tab//p"
}

# The fstab of a root that is being baked says what the node will not be able to write.
will_be_read_only() {
	[ -n "$baking" ] && read_file /etc/fstab | awk '$1 !~ /^#/ { sub(/\/+$/, "", $2); options[$2] = $4 }
		END { exit !(options[("/etc" in options) ? "/etc" : ""] ~ /(^|,)ro(,|$)/) }'
}

# has_account passwd|group NAME
has_account() {
	if [ -z "$baking" ]; then
		getent "$1" "$2" >/dev/null
	else
		is_among "$2" "$({ read_file "/etc/$1"; read_file "/usr/lib/$1"; } | cut -d : -f 1)"
	fi
}

# Prints PATH<tab>WHAT for each path that the set-up would have to write.
host_writes() {
	for path in $(host_values files '\.path'; host_values directories '\.path'); do
		stands "$path" || printf '%s\t%s\n' "$path" "$path"
	done
	for account in $(host_values users '\.name'); do
		has_account passwd "$account" || printf '/etc/passwd\tthe user %s in /etc/passwd\n' "$account"
	done
	for account in $(host_values groups ''); do
		has_account group "$account" || printf '/etc/group\tthe group %s in /etc/group\n' "$account"
	done
}

check_host() {
	case $manifest in *"${newline}host."*) ;; *) return 0 ;; esac
	etc_is_closed=''
	! will_be_read_only || etc_is_closed=yes
	refuse read-only-etc "$(for write in $(host_writes); do
		path=${write%%"$tab"*}
		! is_waived read-only-etc "$path" || continue
		case $etc_is_closed:$path in yes:/etc/*) ;; *) ! can_change "$path" || continue ;; esac
		echo "$title needs ${write#*"$tab"}, which is on a read-only file system"
	done)" "put that in the node's own image, or take it out of the recipe's 'host' (a package's goes with 'etc: false')"
}

# Takes back all that the extension has done outside /usr, but for its users and what is in /var.
tear_down_host() (
	steps=''
	has "$host_records/$name" || { [ -z "$baking" ] && has "$host_state/$name.report"; } || exit 0
	lock_host
	read_records
	release_files
	[ -z "$baking" ] || exit 0
	reload_units
	read_sysctl_tables
	release_sysctls ''
	reload_udev
	rm -f "$host_state/$name.sysctls" "$host_state/$name.report"
	prune $host_state
)

# Makes the node follow the version that is merged now, or none. Prints why that failed.
set_up_host() {
	has "$data_root/$name/host.steps" || { tear_down_host >&2; return; }
	say note "applying the host settings"
	setup_unit=nodegraft-$name.setup.service
	shielded systemctl start "$setup_unit" >/dev/null 2>&1
	setup_status=$? told=$(read_file "$host_state/$name.report")
	for kind in note warning; do
		for line in $(below "$kind$tab" "$told"); do say $kind "$line"; done
	done
	[ $setup_status != 0 ] || return 0
	faults=$(below "fault$tab" "$told")
	printf '%s\n' "${faults:-the unit $setup_unit has failed: $(last_lines "$setup_unit")}"
}
