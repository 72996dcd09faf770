# Node Feature Discovery's files, with the labels that are true of each extension.
features=/etc/kubernetes/node-feature-discovery/features.d
features_header='# Written by nodegraft at each start of the container runtime, for the handlers that work.'
# It runs a copy of this program, since it has to work when no extension is merged.
label_unit=$unit_directory/nodegraft-labels.service
label_program=$store/installer.sh

withdraw_labels() {
	delete "$features/nodegraft-$1" 2>/dev/null
}

# handler_labels HANDLER MANIFEST-TABLE. What is unknown has no label, nor has a name that is too long.
handler_labels() {
	below labels. "$(handler_in "$1" "$2")"
	if has_device /dev/kvm; then kvm=true; else kvm=false; fi
	printf '%s/%s\t%s\n' "$label_domain" node.virtualization $kvm
	for feature in $(features_of "$1"); do
		key=$1.${feature%"$tab"*}
		[ ${#key} -gt 63 ] || printf '%s/%s.%s\n' "$label_domain" "$1" "$feature"
	done
}

# working_labels MANIFEST-TABLE: prints those of the working handlers, and the recipe's own if all work.
working_labels() {
	is_whole=yes of_handlers=''
	for handler in $(handlers_in "$1"); do
		of_handlers=$of_handlers$newline$(below labels. "$(handler_in "$handler" "$1")")
		if [ -z "$(handler_fault "$handler" "$1")$(failed_proofs "$handler")" ]; then
			handler_labels "$handler" "$1"
		else
			is_whole=''
		fi
	done
	for label in $(below labels. "$1"); do
		[ -z "$is_whole" ] || is_among "$label" "$of_handlers" || printf '%s\n' "$label"
	done
}

# labels_of NAME: prints nothing unless the extension's units run and the runtime has taken it up.
labels_of() {
	theirs=$(active_manifest "$1" | read_manifest)
	[ -z "$(units_fault "$1")$(image_faults "$1")" ] || return 0
	if is_wired "$data_root/$1"; then
		find_runtime "$theirs"
		[ -n "$runtime" ] || return 0
		[ "$cri_code" = 0 ] || await_runtime
		[ -z "$(extension_fault "$1")$(failed_proofs '')" ] || return 0
	fi
	working_labels "$theirs"
}

# true_labels NAME: an extension has no label while a change of it is unfinished.
true_labels() {
	is_among "name$tab$1" "$(read_file $journal_file)" || labels_of "$1" | sort -u
}

renew_labels() {
	[ -z "$baking" ] && [ -d $features ] || return 0
	written=''
	for data in $(list_directory $data_root); do
		other=${data##*/}
		text=$(true_labels "$other" | tr '\t' =)
		[ -n "$text" ] || continue
		written=$written$newline$other text=$features_header$newline$text
		[ "$(read_file "$features/nodegraft-$other")" = "$text" ] || write_file "$features/nodegraft-$other" "$text" ||
			say warning "Node Feature Discovery does not get the labels of $other: set those that 'nodegraft node status --labels' prints with kubectl"
	done
	for file in $(list_directory $features 'nodegraft-*'); do
		is_among "${file##*/nodegraft-}" "$written" && continue
		# Release 0.1.0 had a backtick before the name.
		if read_file "$file" | grep -q '^# Written by .\{0,1\}nodegraft'; then delete "$file"; fi
	done
	return 0
}

# Has each start of the runtime renew the files. Where /etc is read-only, that lasts until a reboot.
follow_runtime() {
	has $features || return 0
	can_change $label_unit || [ -n "$baking" ] || label_unit=/run/systemd/system/${label_unit##*/}
	units=$(below "$(kind_of_runtime "$manifest")$tab" "$runtime_units")
	text=$(sed -n '/^# The rest is the same for every image\.$/,$p' "$0") && [ -n "$text" ] || return
	text="name=nodegraft is_driven='' nodegraft=''$newline$text"
	[ "$(read_file $label_program)" = "$text" ] || add_file $label_program "$text" || return
	all_units=$(joined "$(values_below '' "$runtime_units")" ' ')
	text="[Unit]
Description=Tell Node Feature Discovery which of nodegraft's handlers work
After=$all_units
PartOf=$all_units
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh $label_program renew-labels"
	[ "$(read_file "$label_unit")" = "$text" ] || { add_file "$label_unit" "$text" && units_have_changed=yes; } || return
	for unit in $units; do
		link=${label_unit%/*}/$unit.wants/${label_unit##*/}
		stands "$link" || { add_link "$label_unit" "$link" && units_have_changed=yes; } || return
	done
}
