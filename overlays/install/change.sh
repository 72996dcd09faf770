# Bringing the running node in line with its files, and going back if that fails.

# Prints a digest of the extension's data in /usr, which tells one merged version from another.
merged_digest() {
	for file in $(list_directory "$data_root/$name"); do read_file "$file"; done | sha256sum | cut -c -64
}

# Prints the rows of the journal that say how the running node was before the change.
describe_node() {
	printf '%s\t%s\n' merged "$(merged_digest)" kind "$runtime_kind" runtime "$runtime" failed_runtime "$failed_runtime" \
		invocation "$invocation" restarts "$restarts" swaps_containerd "$swaps_containerd" proves "$proves" baseline "$baseline" \
		expects_cri "$([ "$cri_code" != 0 ] || [ -n "$force" ] || echo yes)"
	for row in $(below "left_out$tab" "$state"); do printf 'left_out\t%s\n' "${row%% *}"; done
	dependent_units | sed "s/^/dependent$tab/"
}

# Starts `journal` for `action`.
new_journal() {
	journal="schema${tab}1${newline}name$tab$name${newline}action$tab$action"
	[ -n "$baking" ] || journal=$journal$newline$(describe_node)
}

# Writes the journal. From here on, an interrupt ends the change at its next step.
begin_change() {
	trap 'interrupted=yes' HUP INT TERM
	set_step placing || die $failed "cannot write $journal_file" "run this as root, with that directory mounted read-write"
	withdraw_labels "$name"
}

# Takes a change whose files are in place to its end, or else back to its start.
complete_change() {
	if [ -z "$baking" ]; then
		[ -z "$interrupted" ] || abandon "interrupted"
		set_step activating || abandon "cannot write $journal_file"
		activate
	fi
	[ "$action" = remove ] || prepare_boot || abandon "cannot write to $unit_directory"
	commit_change || die $failed "cannot delete what the change has replaced" "the next run tries again"
}

commit_change() {
	commit_files || return
	[ "$action" != remove ] || { tear_down_host; prune_provisioned; }
	close_journal && renew_labels
}

# What the extensions share goes with the last of them, and before the journal does.
close_journal() {
	if has_own_image; then delete $journal_file; else take_back_additions; fi
}

# must COMMAND...: abandons the change if the command prints a reason.
must() {
	reason=$("$@")
	[ -z "$interrupted" ] || abandon "interrupted"
	[ -z "$reason" ] || abandon "$reason"
}

activate() {
	stop_units
	if is_copied; then
		[ -z "$nodegraft" ] || "$nodegraft" node delete-copy -- "$name" || abandon "cannot delete the files of $name"
		systemctl daemon-reload
	else
		must merge
		must stranded_pods
	fi
	must merge_fault
	must hidden_containerds
	must set_up_host
	stop_lost_containerd
	start_units
	if [ -n "$restarts" ] && [ -n "$runtime" ]; then
		must restart_runtime
		if [ "$action" != remove ] || [ -n "$(value_of expects_cri "$journal")" ]; then await_runtime; fi
	elif [ -n "$restarts" ] && [ -n "$failed_runtime" ]; then
		# The old version may be why it failed. If it still fails, the node is no worse off.
		runtime=$failed_runtime
		if restart_runtime >/dev/null; then await_runtime; else runtime=''; fi
	fi
	must start_dependents
	if [ "$action" = remove ]; then
		settle_images "$name"
		[ -z "$runtime" ] || [ -z "$(value_of expects_cri "$journal")" ] || [ "$cri_code" = 0 ] || abandon "$cri_error"
		[ -z "$runtime" ] || [ "$baseline" != proven ] || must prove '' proven
		return
	fi
	manifest=$(active_manifest "$name" | read_manifest)
	must await_units
	find_started_containerd
	must settle_images "$name"
	must fault "$name" "$manifest"
	must others_left_out
	must prove_change
	must units_fault "$name"
	must restarted_units
}

merge_fault() {
	if [ "$action" = remove ]; then
		! is_merged "$name" || echo "it is still merged, from a place that 'systemd-sysext list' shows"
	elif ! is_merged "$name" || { [ -n "$manifest_text" ] && [ "$(active_manifest "$name")" != "$manifest_text" ]; }; then
		echo "systemd passed over the image"
	fi
}

others_left_out() {
	for row in $(below "left_out$tab" "$state"); do
		is_among "left_out$tab${row%% *}" "$journal" || echo "containerd would lose the extension ${row%% *}: ${row#* }"
	done
}

prove_change() {
	[ -z "$proves" ] || prove "$(handlers_in "$manifest")" "$baseline"
}

# abandon REASON: undoes the change, and exits.
abandon() {
	trap '' HUP INT TERM
	say note "that failed: putting back what was there"
	deed="cannot $action $name"
	[ "$action" != rollback ] || deed="cannot roll $name back"
	second_reason=$(undo_change)
	renew_labels
	[ -z "$second_reason" ] || die $failed "$deed: $1${newline}Going back has failed too: $second_reason" "see journalctl -b"
	die $failed "$deed, so the node is as it was: $1"
}

# Prints why the node could not be brought back. The journal stays if the files are not back.
undo_change() {
	lookup step "$journal"
	step=$value
	# While placing, the disk may be too full to write to, and that step means undoing already.
	[ "$step" = placing ] || set_step undoing
	# A reboot may have merged what was being placed.
	[ -n "$baking" ] || [ "$(merged_digest)" = "$(value_of merged "$journal")" ] || step=undoing
	restore_files || { echo "cannot put the files back" && return; }
	[ -n "$baking" ] || [ "$step" = placing ] || go_back
	close_journal
}

# Goes as far as it can, since the runtime matters more than the merge.
go_back() {
	stop_units
	trouble=$(merge)
	set_up_host
	stop_lost_containerd
	start_units
	start_dependents
	# What kept the change from merging, such as another's bad image, leaves the old merge standing.
	if lookup merged "$journal" && [ "$value" != "$(merged_digest)" ]; then
		echo "${trouble:-the version that was merged is no longer on disk}"
	fi
	if [ -z "$runtime" ] || [ -z "$restarts" ] || [ "$(property InvocationID "$runtime")" = "$(value_of invocation "$journal")" ]; then
		settle_images "$name"
		return 0
	fi
	restart_runtime || return 0
	[ -z "$(value_of expects_cri "$journal")" ] || await_runtime
	settle_images "$name"
	# The restart has voided the proofs of the old version.
	[ "$baseline" != proven ] || prove "$(handlers_in "$(active_manifest "$name" | read_manifest)")" proven >/dev/null 2>&1
}

# Finishes or undoes the change of a run that was killed. That the change fails is no failure of this run.
settle() {
	if ! journal=$(read_file $journal_file); then
		# The run may have been killed before it wrote its journal.
		! has $store || close_journal
		return 0
	fi
	is_among "schema${tab}1" "$journal" || die $failed "$journal_file is of a later release, or damaged" "run that release's installer first"
	say note "settling an interrupted change of $(value_of name "$journal")"
	if (resume); then
		settled="$(value_of action "$journal") $(value_of name "$journal")"
	elif stands $journal_file; then
		die $failed "cannot settle the interrupted change" "mend what the warning names; if that is pods, drain the node or use --force"
	else
		settled="undone $(value_of name "$journal")"
	fi
}

# Succeeds if the change was finished. It runs in a subshell, for the journal's extension.
resume() {
	# What ends the change is only a warning for the run that settles it.
	die() {
		say warning "$2"
		exit "$1"
	}
	name=$(value_of name "$journal") action=$(value_of action "$journal") step=$(value_of step "$journal") manifest_text=''
	restarts=$(value_of restarts "$journal") proves=$(value_of proves "$journal") baseline=$(value_of baseline "$journal")
	swaps_containerd=$(value_of swaps_containerd "$journal")
	find_installed
	if [ -z "$baking" ]; then
		find_runtime_of_kind "$(value_of kind "$journal" || kind_of_runtime "$(active_manifest "$name" | read_manifest)")"
		# The killed run may have stopped it.
		[ -n "$runtime" ] || runtime=$(value_of runtime "$journal")
		[ -z "$runtime" ] || [ "$(property ActiveState "$runtime")" != activating ] || await_runtime
	fi
	case $step in
	'done') commit_change ;;
	activating)
		# Pods may have come since, so what has not begun to change the node is not begun now.
		if [ -z "$baking" ] && [ "$(merged_digest)" = "$(value_of merged "$journal")" ]; then
			obstacle=$(pod_obstacle yes)
			[ -z "$obstacle" ] || abandon "$obstacle"
		fi
		complete_change
		;;
	*)
		# A reboot may have merged the new version, and pods may have come to depend on it since.
		[ -n "$baking" ] || [ "$(merged_digest)" = "$(value_of merged "$journal")" ] || refuse_for_pods "$(undoing_obstacle)"
		abandon "it was interrupted"
		;;
	esac
}

undoing_obstacle() {
	pod_obstacle yes
	[ -z "$swaps_containerd" ] || [ -z "$(running_shims)" ] || echo "pods run under the containerd of $name"
}
