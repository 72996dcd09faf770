# A change as a transaction, which this run or the next finishes or undoes. The journal is a table:
#   name, action   the extension, and install, rollback or remove
#   step           placing (only files change), activating (the node follows), undoing or done
#   old PATH       what stands there is set aside until the change is known to be good
#   new PATH       nothing stood there
# and what `describe_node` notes of the running node before the change.
journal_file=$store/journal

# aside old|new PATH: prints where what stood at the path waits, or what will stand there. It is in the
# same directory for the SELinux label, under the only kind of name that systemd passes over.
aside() {
	printf '%s/.#nodegraft-%s-%s\n' "${2%/*}" "$1" "$(printf %s "${2##*/}" | sha256sum | cut -c -16)"
}

# plan PATH...: adds paths that the change replaces, creates or deletes to `journal`.
plan() {
	for planned; do
		if stands "$planned"; then planned=old$tab$real; else planned=new$tab$real; fi
		is_among "$planned" "$journal" || journal=$journal$newline$planned
	done
}

set_step() {
	journal=step$tab$1$newline$(printf '%s\n' "$journal" | sed "/^step$tab/d")
	say detail "step: $1"
	write_file $journal_file "$journal"
}

# move FROM TO
move() {
	locate "$1" && moved=$root$real
	locate "$2" && mv -fT "$moved" "$root$real"
}

# set_aside PATH
set_aside() {
	! stands "$1" || move "$1" "$(aside old "$1")"
}

# swap_in PATH: puts what waits beside the path in its place. At no moment is there no image.
swap_in() {
	waiting=$(aside old "$1")
	if stands "$1"; then
		ln -PT "$root$real" "$root$waiting" 2>/dev/null || set_aside "$1" || return
	fi
	move "$(aside new "$1")" "$1" && flush "$root${1%/*}/"
}

# A new root hash goes before the old image returns, and the old one comes after it.
restore_files() {
	for path in $(below "new$tab" "$journal"); do
		delete "$path" && delete "$(aside new "$path")" || return
	done
	for path in $(below "old$tab" "$journal"); do
		delete "$(aside new "$path")" || return
		case $path in *.raw) ;; *) ! stands "$(aside old "$path")" || delete "$path" || return ;; esac
	done
	for path in $(below "old$tab" "$journal"); do
		waiting=$(aside old "$path")
		stands "$waiting" || continue
		# Between two names of one file, mv does nothing or fails.
		move "$waiting" "$path" 2>/dev/null || [ "$(identity_of "$waiting")" = "$(identity_of "$path")" ] || return
		delete "$waiting" || return
	done
	flush "$root$store/"
}

identity_of() {
	locate "$1"
	stat -c %d:%i "$root$real" 2>/dev/null
}

commit_files() {
	set_step 'done' || return
	for path in $(below "old$tab" "$journal"); do
		delete "$(aside old "$path")" || return
	done
}

# Takes over the record of release 0.1.0, with any change that it had not finished.
migrate_record() {
	has $store/record.json || return 0
	record=$(read_file $store/record.json | read_json)
	is_among "schema${tab}1" "$record" ||
		die $failed "cannot read $store/record.json" "delete it; the installer then forgets which units it has added"
	note_added "$(
		values_below files. "$record" | sed "s/^/file$tab/"
		values_below folders. "$record" | sed "s/^/directory$tab/"
	)" || die $failed "cannot write to $store"
	if lookup pending.name "$record"; then
		journal="schema${tab}1${newline}name$tab$value${newline}restarts${tab}yes"
		displaced=$(values_below pending.swap.displaced. "$record" && values_below pending.swap.sidecars. "$record")
		for path in $displaced; do journal=$journal${newline}old$tab$path; done
		for path in $(value_of pending.swap.placed "$record"; value_of pending.swap.root_hash.0 "$record"); do
			is_among "$path" "$displaced" || journal=$journal${newline}new$tab$path
		done
		if is_among "pending.activation.is_removal${tab}true" "$record"; then action=remove; else action=install; fi
		journal=$journal${newline}action$tab$action
		set_step "$(value_of pending.step "$record")" || die $failed "cannot write to $store"
	fi
	delete $store/record.json
}

# The install.sh of release 0.1.0 left these when it was killed. What is in place counts.
drop_old_leftovers() {
	for directory in $image_directories; do
		for path in $(list_directory "$directory" ".$name.*.previous"; list_directory "$directory" ".$name.raw.partial"); do
			delete "$path"
		done
	done
}
