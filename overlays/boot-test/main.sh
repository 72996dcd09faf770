# The program of `nodegraft test`. It runs in a throw-away copy of a disk, with the installer's
# functions, and reports on `extensions` through a port of the virtual machine.
ports=/dev/virtio-ports
# After this many seconds, the test no longer waits for the jobs of the disk's own units.
patience=60
# The extensions' units get longer, since they may first wait until systemd gives the network up.
unit_time_limit=300

# report_case KIND NAME RESULT [REASON]
report_case() {
	[ "$3" = proven ] || is_flawless=''
	say 'case' "$1$tab$name$tab$2$tab$3$tab${4-}"
}

# judge KIND NAME FAULT: the case is proven unless there is a fault.
judge() {
	if [ -z "$3" ]; then report_case "$1" "$2" proven; else report_case "$1" "$2" failed "$3"; fi
}

# Sends what is new in the journal.
send_journal() {
	flock /run/nodegraft-test.lock journalctl --quiet --output short-monotonic --boot --cursor-file /run/nodegraft-test.cursor >&3 2>&3
}

# The journal goes out now and then, so that a time-out has most of it.
open_ports() {
	until [ -e $ports/nodegraft.report ] && [ -e $ports/nodegraft.journal ]; do sleep 1; done
	exec 2>$ports/nodegraft.report 3>$ports/nodegraft.journal
	while sleep 20; do send_journal; done &
}

finish() {
	journalctl --sync
	send_journal
	say end 'of the test'
}

# is_any_awaited UNITS: whether the test needs any of them.
is_any_awaited() {
	needed=$(values_below '' "$runtime_units"; for extension in $extensions; do units_of "$extension"; done)
	for unit in $1; do
		! is_among "$unit" "$needed${newline}nodegraft-images.service" || return 0
	done
	return 1
}

# Waits for the end of the boot. Sets `busy` to the units that are still starting, if it does not end.
await_boot() {
	read_clock
	since=$now shown=''
	while :; do
		jobs=$(systemctl list-jobs --no-legend | awk '{ print $4 "\t" $2 }')
		busy=$(below "running$tab" "$jobs") pending=$(values_below '' "$jobs")
		read_clock
		! is_among basic.target "$pending" || since=$now
		[ -n "$pending" ] && [ $((now - since)) -lt $unit_time_limit ] || return 0
		[ $((now - since)) -lt $patience ] || is_any_awaited "$pending" || return 0
		[ "$busy" = "$shown" ] || [ -z "$busy" ] || say step "waiting for $(joined "$busy")"
		shown=$busy
		timeout 15 systemctl is-system-running --wait >/dev/null
		[ $? = 124 ] || sleep 1
	done
}

# Prints why systemd has given the boot up.
boot_fault() {
	systemctl is-active --quiet basic.target && ! systemctl is-active --quiet emergency.target rescue.target && return
	echo "systemd has stopped in emergency mode"
	journalctl --quiet --boot --output cat --priority warning _PID=1 | tail -n 8 | sed 's/^/  /'
}

needs_runtime() {
	is_wired "$data_root/$name" || carries_images "$data_root/$name"
}

# Some images leave the start of their runtime to what joins the node to a cluster. One that is
# enabled has to start by itself.
start_disabled_runtime() {
	needs_runtime || return 0
	states=$(runtime_states) first=''
	for unit in $(below "$(kind_of_runtime "$(active_manifest "$name" | read_manifest)")$tab" "$runtime_units"); do
		lookup "$unit" "$states" || continue
		[ "$value" = inactive ] && [ "$(property UnitFileState "$unit")" != enabled ] || return 0
		first=${first:-$unit}
	done
	[ -n "$first" ] || return 0
	say step "starting $first, which the disk does not enable"
	systemctl start --no-block "$first"
	await_boot
}

# test_unit UNIT
test_unit() {
	why=$(unit_fault "$1")
	[ -n "$why" ] || why=$(restart_fault "$1")
	if [ -n "$why" ]; then
		report_case unit "$1" failed "it ${why#"the unit $1 "}"
	elif [ -n "$(property Job "$1")" ]; then
		report_case unit "$1" unproven "it has not started, and the boot still waits for $(joined "$busy")"
	elif [ "$(property InactiveExitTimestampMonotonic "$1")" = 0 ]; then
		report_case unit "$1" unproven "it was never started: $(last_lines "$1")"
	else
		report_case unit "$1" proven
	fi
}

# Prints why the runtime has not taken the extension up.
runtime_fault() {
	if [ -n "$runtime" ]; then
		! is_wired "$data_root/$name" || extension_fault "$name"
		missing=$(image_faults "$name")
		[ -z "$missing" ] || printf '%s%s\n' "$missing" "$(last_lines nodegraft-images.service)"
	elif [ -n "$failed_runtime" ]; then
		echo "$failed_runtime has failed: $(last_lines "$failed_runtime")"
	else
		echo "the boot has not started $(joined "$(below "$runtime_kind$tab" "$runtime_units")" ' or ')"
	fi
}

test_handlers() {
	candidates=''
	for handler in $(handlers_in "$manifest"); do
		why=$(handler_fault "$handler" "$manifest")
		if [ -n "$why" ]; then
			report_case handler "$handler" failed "it ${why#"the handler $handler "}"
		else
			candidates=$candidates$newline$handler
		fi
	done
	provide_pause_image
	provide_pod_network "$candidates"
	say step "proving the handlers of $name"
	# The reasons are read from the records, and so the warnings would say them twice.
	prove "$candidates" '' >/dev/null 2>&1
	for handler in $candidates; do
		report_case handler "$handler" "$(proof_of "$handler")" "$(sed -n 's/^reason=//p' "$proof_directory/$handler")"
	done
}

test_extension() {
	manifest=$(active_manifest "$name" | read_manifest) is_flawless=yes runtime=''
	if [ -z "$manifest" ]; then
		judge extension "$name" "systemd has not merged it: $(last_lines systemd-sysext.service)"
		return
	fi
	# systemd takes a simple service for started before its program has had the time to fail.
	[ -z "$(units_of "$name")" ] || { say step "checking the units of $name" && sleep 3; }
	for tested in $(units_of "$name"); do test_unit "$tested"; done
	if needs_runtime; then
		say step "waiting for the container runtime"
		find_runtime "$manifest"
		[ -z "$runtime" ] || await_runtime
		why=$(runtime_fault)
		[ -z "$why" ] || { judge extension "$name" "$why" && return; }
	fi
	if is_wired "$data_root/$name"; then
		test_handlers
		# An extension that has only settings for the runtime is proven by the default handler.
		if [ -n "$is_flawless" ] && [ "$(proof_of '')" != proven ]; then
			report_case extension "$name" unproven "$(sed -n 's/^reason=//p' $proof_directory/_default)"
			return
		fi
	fi
	# The installer's verdict covers more than the cases above, and would repeat their faults.
	if [ -n "$is_flawless" ]; then
		judge extension "$name" "$(fault "$name" "$manifest")"
	else
		report_case extension "$name" unproven
	fi
}

run_test() {
	read_arguments
	manifest='' runtime='' state='' cri_config=''
	say step "booting"
	await_boot
	why=$(boot_fault)
	judge boot boot "$why"
	[ -z "$why" ] || return 0
	for name in $extensions; do start_disabled_runtime; done
	lock_root
	systemd=$(systemd_version)
	for name in $extensions; do test_extension; done
}

open_ports
# The subshell lets `finish` run after a `die` too.
(run_test) || say error "the test's program has stopped early; --verbose shows what it said"
finish
