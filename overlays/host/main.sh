# Brings the node in line with the extension's table of steps. A second run changes nothing.
# A step that the recipe asks for is a fault if it fails. One that a source has brought along is a warning.

# tell KIND TEXT: KIND is note, warning or fault. The installer reads the report.
tell() {
	printf '%s: %s\n' "$1" "$2" >&2
	for told in $2; do printf '%s\t%s\n' "$1" "$told"; done >>"$report"
}

# each KIND FUNCTION: calls the function with the fields of each such step.
each() {
	action=$2
	for step in $(steps_of "$1"); do
		IFS=$tab
		# shellcheck disable=SC2086 # the fields of the row
		set -- $step
		IFS=$newline
		"$action" "$@"
	done
}

set_up() {
	release_files
	create_accounts
	each uid check_uid
	create_directories
	each file place_file
	reload_units
	apply_tmpfiles
	# The rules come before the modules, whose devices they may be for.
	has_udev=''
	! reload_udev || has_udev=yes
	load_modules
	set_sysctls
	[ -z "$has_udev" ] || trigger_devices
}

root='' baking='' is_driven='' report=$host_state/$name.report
steps=$(cat "${0%/*}/host.steps") && lock_host && : >"$report" || exit
read_records
set_up
! grep -q "^fault$tab" "$report"
