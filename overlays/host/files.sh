# Users, directories and files. systemd's programs create them.

# note_missing_account SEVERITY user|group|member NAME [GROUP]
note_missing_account() {
	case $2 in
	user) getent passwd "$3" >/dev/null || echo "$1${tab}the user $3" ;;
	group) getent group "$3" >/dev/null || echo "$1${tab}the group $3" ;;
	member) is_among "$4" "$(id -nG "$3" 2>/dev/null | tr ' ' '\n')" || echo "$1${tab}the membership of $3 in $4" ;;
	esac
}

# systemd-sysusers needs a writable /etc even if it has nothing to do.
create_accounts() {
	[ -n "$(each account note_missing_account)" ] || return 0
	# shellcheck disable=SC2046 # a list of files
	if ! said=$(run_systemd systemd-sysusers $(steps_of sysusers)); then
		# One line that this systemd cannot read stops all the files that are given with it.
		for file in $(steps_of sysusers); do run_systemd systemd-sysusers "$file" >/dev/null; done
	fi
	for missing in $(each account note_missing_account); do
		tell "${missing%%"$tab"*}" "cannot add ${missing#*"$tab"} to /etc: $said"
	done
}

# check_uid NAME NUMBER: systemd-sysusers keeps a user that exists, and passes over a number that is taken.
check_uid() {
	found=$(id -u "$1" 2>/dev/null) || return 0
	[ "$found" = "$2" ] || tell warning "the user $1 has the number $found on this node, not $2"
}

add_to_record() {
	save_record "$record$newline$1" || { tell fault "cannot write $host_records/$name" && return 1; }
}

# claim_directory PATH: a directory of /etc that is ours goes with the last extension that needs it.
claim_directory() {
	! is_recorded "$1" directory "$record" || return 0
	if ! stands "$1" || is_recorded "$1" directory "$others"; then add_to_record "$1${tab}directory$tab-"; fi
}

# create_absent_directory PATH LINE
create_absent_directory() {
	stands "$1" || said=$(printf '%s\n' "$2" | run_systemd systemd-tmpfiles --create -) ||
		tell fault "cannot create the directory $1: $said"
}

# The first tmpfiles.d file among the steps is that of the recipe's directories.
create_directories() {
	each parent claim_directory
	each new-directory create_absent_directory
	[ -n "$(steps_of directory)" ] || return 0
	said=$(run_systemd systemd-tmpfiles --create "$(steps_of tmpfiles | head -n 1)") ||
		{ tell fault "cannot create the directories: $said" && return; }
	for path in $(steps_of directory); do
		[ -d "$path" ] || tell fault "cannot create the directory $path: $said"
	done
}

# place_file PATH VERSION DIGEST LINE: the line has systemd-tmpfiles make a draft beside the path.
place_file() {
	current=$(fingerprint_of "$1")
	if [ -z "$current" ]; then
		write_host_file "$@"
	elif is_among "$1$tab$current$tab$2" "$record"; then
		return
	elif is_among "$1$tab$current$tab$2" "$others"; then
		add_to_record "$1$tab$current$tab$2"
	elif ! is_recorded "$1" "$current" "$record$newline$others"; then
		[ "${current#* }" = "$3" ] || tell warning "$1 stays as it is, since it was edited or is the node's own"
	elif ! has_rival "$1" "$2"; then
		write_host_file "$@"
	elif is_recorded "$1" "$current" "$record"; then
		tell warning "$1 stays as it is until the other extension that brings it is upgraded too"
	else
		tell fault "another extension has put another version of $1 on this node"
	fi
}

# has_rival PATH VERSION: whether a merged extension asks for another version of the file.
has_rival() {
	for data in $(list_directory "${0%/*/*}"); do
		for rival in $(below "file$tab$1$tab" "$(read_file "$data/host.steps")"); do
			[ "${rival%%"$tab"*}" = "$2" ] || return 0
		done
	done
	return 1
}

# The record names the new file before it is in place, so that no crash makes it look like the node's own.
write_host_file() {
	draft=${1%/*}/$host_draft
	delete "$draft"
	if said=$(printf '%s\n' "$4" | run_systemd systemd-tmpfiles --create -) && stands "$draft"; then
		placed=$1$tab$(fingerprint_of "$draft")$tab$2
		# The draft has the image's time, which would hide the change from a program that watches the file.
		if add_to_records "$1" "$placed" && touch -h "$draft" && flush "$draft" && said=$(mv -fT "$draft" "$1" 2>&1); then
			! command -v restorecon >/dev/null || restorecon "$1"
			note_change "$1"
			save_record "$(record_without "$1")$newline$placed"
			return
		fi
	fi
	delete "$draft"
	tell fault "cannot write $1: $said"
}

# add_to_records PATH ROW: the extensions that share the file at the path share the new one too.
add_to_records() {
	for record_file in $(list_directory $host_records); do
		[ "${record_file##*/}" != "$name" ] || continue
		their_record=$(read_file "$record_file")
		! is_recorded "$1" "$current" "$their_record" || write_file "$record_file" "$their_record$newline$2" || return
	done
	add_to_record "$2"
}

record_without() {
	for entry in $record; do
		[ "${entry%%"$tab"*}" = "$1" ] || printf '%s\n' "$entry"
	done
}

# What the image's own tmpfiles.d lines create in /etc is recorded too, so that it goes with the extension.
apply_tmpfiles() {
	[ -n "$(steps_of tmpfiles)" ] || return 0
	absent_paths=$(for path in $(steps_of creates); do stands "$path" || printf '%s\n' "$path"; done)
	# shellcheck disable=SC2046 # a list of files
	said=$(run_systemd systemd-tmpfiles --create $(steps_of tmpfiles)) || tell warning "a line of tmpfiles.d has failed: $said"
	for path in $absent_paths; do
		! stands "$path" || add_to_record "$path$tab$(fingerprint_of "$path")$tab-"
	done
}
