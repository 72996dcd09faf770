# The commands. `manifest` is the table of the version that is to be installed, and `old_manifest`
# that of the version which the node has.

find_old_version() {
	find_installed
	installed_sha256=''
	[ -z "$installed" ] || [ ! -f "$root$installed" ] || installed_sha256=$(sha256_of "$root$installed")
	old_manifest=$({ active_manifest "$name" || [ -z "$places" ] || manifest_in "${places%%"$newline"*}" "$name"; } | read_manifest)
}

is_this_version_merged() {
	is_merged "$name" && [ "$(active_manifest "$name")" = "$manifest_text" ]
}

# report ACTION SENTENCE: `nodegraft node` makes its own output of the result.
report() {
	if [ -z "$is_driven" ]; then
		echo "$2"
		return
	fi
	say action "$1"
	say version "$(value_of version "$manifest")"
	say previous-version "$(value_of version "$old_manifest")"
	for handler in $(handlers_in "${manifest:-$old_manifest}"); do say handler "$handler"; done
}

# note_runtime_change DIRECTORY: notes what the coming or going of that data directory does to the runtime.
note_runtime_change() {
	! concerns_runtime "$1" || restarts=yes
	! brings_containerd "$1" || swaps_containerd=yes
}

# The runtime also stops with the old version's units, if it requires one of them.
note_old_version() {
	note_runtime_change "$data_root/$name"
	! is_among "${runtime:-?}" "$(dependent_units)" || restarts=yes
}

# The checks that a version of any age has to pass. They set `restarts` and `proves`.
check_node() {
	check_system
	check_not_masked
	if [ -z "$baking" ]; then
		check_mountable
		find_runtime "$manifest"
		note_old_version
		note_runtime_change "$work/new$data_root/$name"
		if concerns_runtime "$work/new$data_root/$name" || carries_images "$work/new$data_root/$name"; then
			proves=yes
			check_runtime_kind
		fi
		unmount $work/new
		check_needs
	fi
	check_handlers
	check_host
}

run_checks() {
	choose_architecture
	check_image
	find_old_version
	check_not_copied
	check_sysext
	check_role
	check_signer
	check_driver_units
	check_node
	check_builder "give the recipe another name"
	check_files
	check_mounts
	check_boot
	# An image that replaces a program of the node's may break every pod.
	case $hidden:$contents in ?*:* | *"${tab}meant$tab"*) proves=yes ;; esac
}

# apply ACTION: makes `image` the version that the node runs.
apply() {
	action=$1 changes=yes
	[ "$installed_sha256" != "$sha256" ] || ! is_this_version_merged || changes=''
	check_pods "$changes"
	[ -n "$baking" ] || [ -z "$proves" ] || baseline=$(prove_default)
	new_journal
	if is_placed; then
		begin_change
	else
		plan_install
		begin_change
		stage_image || abandon "cannot write $destination"
		# Copying takes a while, in which a pod may have come.
		[ -n "$baking$force" ] || must pod_obstacle "$changes"
		place_image || abandon "cannot replace $destination"
	fi
	complete_change
	mention_lost_settings
	for warning in $(below "warning$tab" "$state"); do say warning "$warning"; done
}

run_install() {
	run_checks
	if is_placed && { [ -n "$baking" ] || { is_this_version_merged && [ -z "$(fault "$name" "$manifest")" ]; }; }; then
		prepare_boot || die $failed "cannot write to $unit_directory"
		why=$([ -n "$baking" ] || [ -z "$proves" ] || prove "$(handlers_in "$manifest")" '')
		renew_labels
		[ -z "$why" ] || die $failed "$title is installed, and does not work: $why" "install another version, or roll back"
		outcome=unchanged sentence="$title is installed already"
	else
		outcome=upgraded sentence="$title is installed"
		if [ -z "$places" ] && ! is_merged "$name"; then
			outcome=installed
		elif [ "$installed_sha256" = "$sha256" ] && { ! is_merged "$name" || is_this_version_merged; }; then
			outcome=installed
		fi
		apply install
		[ $outcome = upgraded ] || mention_package_manager
	fi
	report $outcome "$sentence"
}

run_check() {
	run_checks
	# The DaemonSet asks before it evicts the handlers' pods, which would clear neither of these obstacles.
	[ -n "$baking" ] || refuse_for_pods "$(
		kill_mode_obstacle
		is_this_version_merged || snapshotter_obstacle "$name" "$(handlers_in "$old_manifest")"
	)"
	echo "$title suits this node"
}

run_rollback() {
	find_old_version
	if [ "$settled" = "rollback $name" ]; then
		manifest=$old_manifest old_manifest=''
		report rolled-back "$(title_in "$manifest") is back"
		return
	fi
	previous=$(list_directory $store/versions "$name.*.raw" | head -n 1)
	[ -n "$places" ] || die $failed "$name is not installed"
	[ -n "$previous" ] || die $failed "no earlier version of $name is kept here" "install the version that you want"
	resolve "$previous"
	image=$root$real sha256=${previous%.raw}
	sha256=${sha256##*.}
	[ "$(sha256_of "$image")" = "$sha256" ] || die $failed "$previous is damaged" "install the version that you want"
	root_hash=$(read_file "${previous%.raw}.roothash") manifest_text=$(manifest_in "$previous" "$name")
	manifest=$(printf '%s\n' "$manifest_text" | read_manifest)
	title=$(title_in "$manifest")
	# In a root that is not running, the manifest of an image that release 0.1.0 placed is not known.
	[ -z "$manifest" ] || check_node
	check_builder "remove it yourself"
	apply rollback
	report rolled-back "$title is back"
}

run_remove() {
	find_old_version
	if [ -z "$places$(kept_versions)" ] && ! has "$data_root/$name/manifest.json"; then
		# Somebody may have deleted the image by hand.
		! has "$host_records/$name" || { tear_down_host; close_journal; settled="remove $name"; }
		case $settled in
		*" $name") report removed "$name is removed" ;;
		*) report absent "$name is not installed" ;;
		esac
		return
	fi
	[ -n "$is_driven" ] || check_not_copied
	check_builder "remove it yourself"
	if [ -z "$baking" ]; then
		find_runtime "$old_manifest"
		note_old_version
	fi
	check_pods yes
	# The node's own containerd may want another pause image, and its own snapshotter needs all of that image's layers.
	if [ -z "$baking$force" ] && [ -n "$swaps_containerd$(snapshotters_of "$name")" ]; then baseline=$(prove_default); fi
	action=remove
	new_journal
	plan_removal
	begin_change
	withdraw_files || abandon "cannot remove the image"
	complete_change
	report removed "$name is removed"
}

run_status() {
	find_old_version
	check_not_copied
	[ -n "$places" ] || { echo "$name is not installed" && exit $absent; }
	choose_architecture
	[ "$installed_sha256" = "$sha256" ] || { echo "another image of $name is installed" && exit $other_image; }
	handlers=$(handlers_in "$manifest") proofs_shown=''
	if [ -z "$baking" ]; then
		find_runtime "$manifest"
		why=$(status_fault)
		[ -z "$probes" ] || renew_labels
		[ -z "$why" ] || { echo "$title does not work: $why" && exit $failed; }
		proofs_shown=$(for handler in $handlers; do echo "$handler ($(proof_of "$handler"))"; done)
	fi
	echo "$title is installed${handlers:+, with the handlers $(joined "${proofs_shown:-$handlers}")}"
}

status_fault() {
	if stands $journal_file && is_among "name$tab$name" "$(read_file $journal_file)"; then
		echo "a change was interrupted, and the next install settles it"
	elif ! is_merged "$name"; then
		echo "systemd has not merged it"
	elif ! is_this_version_merged; then
		echo "another version is merged"
	elif [ -z "$runtime" ] && concerns_runtime "$data_root/$name"; then
		echo "no container runtime is running"
	elif why=$(fault "$name" "$manifest") && [ -n "$why" ]; then
		printf '%s\n' "$why"
	elif concerns_runtime "$data_root/$name"; then
		[ -z "$probes" ] || prove "$handlers" '' >/dev/null
		for handler in '' $handlers; do failed_proofs "$handler"; done
	fi
}

# For `nodegraft node status --probe`, which reads the results.
run_prove_all() {
	for data in $(list_directory $data_root); do
		is_wired "$data" || continue
		manifest=$(active_manifest "${data##*/}" | read_manifest)
		find_runtime "$manifest"
		[ -z "$runtime" ] || [ -n "$(extension_fault "${data##*/}")" ] || prove "$(handlers_in "$manifest")" '' >/dev/null
	done
	renew_labels
}
