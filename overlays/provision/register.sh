# `install.sh register` runs before each start of kubelet, from a drop-in that provisioning wrote.
#   --node-labels=LIST           the labels to give, of which only the true ones are given
#   --register-with-taints=LIST  the taints to add to the node's own
#   --required                   fail unless the whole extension works
#   --into=FILE                  write them into this part of the configuration of k3s or RKE2

run_register() {
	wanted_labels='' wanted_taints='' is_required='' config_part=''
	for argument in "$@"; do
		case $argument in
		--node-labels=*) wanted_labels=$(printf '%s\n' "${argument#*=}" | tr , '\n') ;;
		--register-with-taints=*) wanted_taints=$(printf '%s\n' "${argument#*=}" | tr , '\n') ;;
		--required) is_required=yes ;;
		--into=*) config_part=${argument#*=} ;;
		*) die $misused "unexpected argument '$argument'" ;;
		esac
	done
	if [ -n "$config_part" ]; then register_by_config; else register_by_arguments; fi
}

register_by_arguments() {
	# The taints come first, so that the node has them whatever happens to the proof.
	add_kubelet_flag --register-with-taints "$(merged_taints "$wanted_taints")"
	[ -n "$wanted_labels$is_required" ] || return 0
	lock_root
	manifest=$(active_manifest "$name" | read_manifest)
	if is_among "base.runtime${tab}cri-o" "$manifest"; then find_runtime_of_kind crio; else find_runtime_of_kind containerd; fi
	if [ -n "$runtime" ] && is_wired "$data_root/$name"; then
		[ "$cri_code" = 0 ] || await_runtime
		due=$(handlers_to_prove)
		[ -z "$due" ] || [ -n "$(extension_fault "$name")" ] || prove "$due" '' >/dev/null
	fi
	why=$(shared_fault)
	report_faults "$why"
	[ -n "$why" ] || add_kubelet_flag --node-labels "$(labels_to_give)"
}

# The runtime of k3s and RKE2 is a child of the unit that is starting, so no sandbox can be tried yet.
# This takes no lock, because an installer that is restarting the unit holds it.
register_by_config() {
	manifest=$(active_manifest "$name" | read_manifest) runtime_kind=k3s
	look_at_runtime
	why=$(if [ -n "$manifest" ]; then units_fault "$name"; else echo "systemd has not merged it"; fi)
	report_faults "$why"
	mkdir -p "${config_part%/*}" && {
		echo "# Written by nodegraft at each start, for the extension $name."
		[ -n "$why" ] || yaml_list node-label+ "$(labels_to_give)"
		yaml_list node-taint+ "$wanted_taints"
	} >"$config_part.new" && mv -f "$config_part.new" "$config_part"
}

# yaml_list KEY LIST: no label or taint has a character that needs an escape.
yaml_list() {
	[ -z "$2" ] || printf '%s: ["%s"]\n' "$1" "$(joined "$2" '", "')"
}

# kubelet may restart every few seconds, and a sandbox that fails can leave its shim running.
# So a handler that has failed is tried again only after ten minutes.
handlers_to_prove() {
	for handler in $(handlers_in "$manifest"); do
		case $(proof_of "$handler") in
		unproven) echo "$handler" ;;
		failed) [ -z "$(find "$proof_directory/$handler" -mmin +10)" ] || echo "$handler" ;;
		esac
	done
}

# Prints what keeps every handler of the extension from working.
shared_fault() {
	if [ -z "$manifest" ]; then
		echo "systemd has not merged it"
		return
	fi
	units_fault "$name"
	image_faults "$name"
	is_wired "$data_root/$name" || return 0
	if [ -z "$runtime" ]; then
		echo "no container runtime is running"
	else
		extension_fault "$name"
		failed_proofs ''
	fi
}

# report_faults SHARED-FAULT: says in the unit's log why a label is missing, or fails if all are required.
report_faults() {
	faults=${1:-$(for handler in $(handlers_in "$manifest"); do
		handler_fault "$handler" "$manifest"
		failed_proofs "$handler"
	done)}
	[ -n "$faults" ] || return 0
	[ -z "$is_required" ] || die $failed "this node does not join, because $name does not work: $faults"
	say warning "the node does not get all the labels of $name: $faults"
}

# Prints the wanted labels that are true, with the values of the version that is merged now.
labels_to_give() {
	# A version whose installation is unfinished may yet be undone.
	! is_among "name$tab$name" "$(read_file $journal_file)" || return 0
	working=$(working_labels "$manifest")
	for label in $wanted_labels; do
		! lookup "${label%%=*}" "$working" || printf '%s=%s\n' "${label%%=*}" "$value"
	done
}
