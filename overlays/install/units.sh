# The units that an extension starts, and the merge that brings them.

# shielded COMMAND...: Ctrl-C must not stop a merge halfway, when /usr is bare.
shielded() (
	trap '' HUP INT TERM
	say detail "running $(joined "$*" ' ')"
	"$@"
)

# The unit has the node's image policy, and before systemd 257 it alone gets SELinux labels right.
refresh_merge() {
	if [ "$(property CanReload systemd-sysext.service)" = yes ] || [ -e /sys/fs/selinux/enforce ]; then
		systemctl reset-failed systemd-sysext.service 2>/dev/null
		shielded systemctl reload-or-restart systemd-sysext.service 2>/dev/null || { last_lines systemd-sysext.service && return 1; }
		# The unit does nothing when there is no extension left.
		[ -z "$(all_images)" ] && [ -e /usr/.systemd-sysext ] || return 0
	fi
	TMPDIR=/run shielded systemd-sysext refresh 2>&1
}

# Merges the images that are in place now, and prints why that failed.
merge() {
	say note "merging the extensions"
	if said=$(refresh_merge); then
		systemctl daemon-reload
		return
	fi
	echo "systemd cannot merge the extensions, and one bad image stops them all: $(printf '%s\n' "$said" | sed '/^@/d')"
	[ -w /tmp ] || echo "systemd 252 reads no image without a writable /tmp"
	return 1
}

# units_of NAME: prints the `units` of the version that is in /usr.
units_of() {
	read_file "/usr/lib/systemd/system/nodegraft-$1.target" | sed -n 's/^Wants=//p'
}

# Stops the units while their programs are still there. One that will not stop is no reason to give up.
stop_units() {
	for unit in $(units_of "$name"); do
		is_among "$unit" "$(values_below '' "$runtime_units")" && continue
		shielded systemctl stop -- "$unit"
		systemctl reset-failed -- "$unit"
	done 2>/dev/null
}

# Starting a target starts what it wants, even if it is active.
start_units() {
	if [ -n "$(units_of "$name")" ]; then
		systemctl start --no-block "nodegraft-$name.target"
	else
		systemctl stop "nodegraft-$name.target" 2>/dev/null
	fi
}

# Waits until the units have started or failed, and prints those that do neither.
await_units() {
	[ -n "$(units_of "$name")" ] || return 0
	read_clock
	started=$now
	for unit in $(units_of "$name"); do
		while [ -n "$(property Job "$unit")" ]; do
			read_clock
			if [ $((now - started)) -ge 10 ] && [ "$(property ActiveState "$unit")" = inactive ] &&
				[ "$(systemctl is-system-running)" = starting ]; then
				# It may be ordered after the unit that runs this script.
				say warning "unproven: $unit waits for a later part of the boot"
				break
			elif [ $((now - started)) -ge 300 ]; then
				echo "the unit $unit does not finish starting: $(last_lines "$unit")"
				break
			fi
			sleep 0.3
		done
	done
	# systemd takes a simple service for started before its program has had the time to fail.
	for unit in $(units_of "$name"); do
		[ "$(property SubState "$unit")" != running ] || { sleep 2 && return; }
	done
}

# unit_fault UNIT: prints why it does not run.
unit_fault() {
	case $newline$(systemctl show --property LoadState,ActiveState,SubState,Result -- "$1")$newline in
	*=not-found"$newline"* | *=masked"$newline"* | *=bad-setting"$newline"*) echo "the unit $1 is $(property LoadState "$1")" ;;
	*ActiveState=failed*) echo "the unit $1 has failed: $(last_lines "$1")" ;;
	*Result=success*) ;;
	*SubState=auto-restart*) echo "the unit $1 keeps failing: $(last_lines "$1")" ;;
	esac
}

# units_fault NAME: prints why each of the extension's units does not run.
units_fault() {
	for unit in $(units_of "$1"); do unit_fault "$unit"; done
}

# restart_fault UNIT: a unit that systemd restarts at once is running at most moments, so the count of restarts tells.
restart_fault() {
	first=$(property NRestarts "$1")
	[ "${first:-0}" != 0 ] && sleep 3 && [ "$(property NRestarts "$1")" != "$first" ] &&
		echo "the unit $1 keeps failing: $(last_lines "$1")"
}

restarted_units() {
	for unit in $(units_of "$name"); do restart_fault "$unit"; done
}
