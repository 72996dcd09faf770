# The Node's labels, which promise that a handler works.
node=/api/v1/nodes/$NODE
# This annotation lists the labels that the DaemonSet has put on the node.
record=labels.nodegraft/$name

# Sets `present` to a table of the node's labels and `recorded` to the record, and starts a patch.
read_node() {
	ask 200 GET "$node"
	present=$(below metadata.labels. "$answer")
	recorded=$(value_of "metadata.annotations.$record" "$answer")
	label_changes=''
}

# set_label KEY VALUE
set_label() {
	value=$(value_of "$1" "$present") && [ "$value" = "$2" ] || label_changes="$label_changes,\"$1\":\"$2\""
}

# delete_label KEY
delete_label() {
	! value_of "$1" "$present" >/dev/null || label_changes="$label_changes,\"$1\":null"
}

# patch_node RECORD: sends the changes, if there are any. An empty record is deleted.
patch_node() {
	[ -n "$label_changes" ] || [ "$1" != "$recorded" ] || return 0
	if [ -n "$1" ]; then new_record="\"$1\""; else new_record=null; fi
	ask 200 PATCH "$node" "{\"metadata\":{\"labels\":{${label_changes#,}},\"annotations\":{\"$record\":$new_record}}}"
}

is_handler_label() {
	[ "${1%%/*}" = "$label_domain" ]
}

# Prints the manifest of the version that the node runs, as a table.
merged_manifest() {
	on_node cat "$data/manifest.json" 2>/dev/null | read_json
}

# Gives the node the labels of this version.
label() {
	read_node
	keys=''
	for pair in $labels; do
		key=${pair%%=*}
		# A recipe's own label is not taken over from someone else, and so it is not deleted later either.
		if is_handler_label "$key" || is_among "$key" "$recorded" || ! value=$(value_of "$key" "$present"); then
			set_label "$key" "${pair#*=}"
			keys="$keys $key"
		elif [ "$value" != "${pair#*=}" ] && [ ! -e $ready_file ]; then
			say "the node keeps its own value of the label $key"
		fi
	done
	for key in $recorded; do
		is_among "$key" "$keys" || delete_label "$key"
	done
	patch_node "${keys# }"
}

# keep_handler_labels TABLE: of the merged version's handler labels, the node gets those in the table
# and loses the others, also if it registered with them.
keep_handler_labels() {
	read_node
	merged_keys=$(below labels. "$(merged_manifest)" | cut -f 1)
	for key in $(echo "$merged_keys $recorded" | tr ' ' '\n' | sort -u); do
		is_handler_label "$key" || continue
		if value=$(value_of "$key" "$1"); then set_label "$key" "$value"; else delete_label "$key"; fi
	done
	patch_node "$recorded"
}

unlabel() {
	keep_handler_labels ''
}

# Labels the handlers that work, in whichever version the node runs. After a failed upgrade, that is the old one.
label_what_works() {
	working=$(installer labels) && keep_handler_labels "$working"
}

forget_labels() {
	read_node
	for key in $recorded; do delete_label "$key"; done
	patch_node ''
}
