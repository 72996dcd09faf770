# The root file system. A path is written as the node sees it, and is resolved before `$root` goes
# in front of it, so that no link leads out of the root.

# resolve PATH: sets `real` to where the path leads.
resolve() {
	real='' ahead=$1/ links=0
	while [ -n "$ahead" ]; do
		part=${ahead%%/*} ahead=${ahead#*/}
		case $part in
		'' | .) ;;
		..) real=${real%/*} ;;
		*)
			if [ -h "$root$real/$part" ]; then
				links=$((links + 1))
				[ $links -le 40 ] || die $failed "the links at $real/$part form a loop"
				part=$(readlink "$root$real/$part")
				case $part in /*) real='' ;; esac
				ahead=$part/$ahead
			else
				real=$real/$part
			fi
			;;
		esac
	done
}

# locate PATH: like `resolve`, but a link at the end of the path is not followed.
locate() {
	resolve "${1%/*}"
	real=$real/${1##*/}
}

# stands PATH: whether anything is at the path, be it a link that leads nowhere.
stands() {
	locate "$1"
	[ -e "$root$real" ] || [ -h "$root$real" ]
}

# has PATH: whether the path leads to anything.
has() {
	resolve "$1"
	[ -e "$root$real" ]
}

has_program() {
	has "/usr/bin/$1" || has "/bin/$1" || has "/usr/sbin/$1" || has "/usr/local/bin/$1"
}

# read_file PATH: fails unless the path leads to a regular file.
read_file() {
	resolve "$1"
	[ -f "$root$real" ] && cat "$root$real"
}

# list_directory PATH [PATTERN]: prints the paths in the directory, but for hidden ones.
list_directory() (
	resolve "$1"
	set +f
	for child in "$root$real"/${2:-*}; do
		if [ -e "$child" ] || [ -h "$child" ]; then printf '%s\n' "$real/${child##*/}"; fi
	done
)

# can_change PATH: whether something can be put at the path, or taken from there.
can_change() {
	resolve "${1%/*}"
	until [ -e "$root$real/" ] || [ -z "$real" ]; do real=${real%/*}; done
	[ -w "$root$real/" ]
}

# missing_directories PATH: prints a row for `note_added` of each directory that the path lacks above it.
missing_directories() (
	resolve "${1%/*}"
	above=$real
	until [ -e "$root$above/" ]; do
		printf 'directory\t%s\n' "$above"
		above=${above%/*}
	done
)

# make_directories_above PATH: first notes the new ones, which go with the last extension.
make_directories_above() (
	missing=$(missing_directories "$1")
	[ -z "$missing" ] || { note_added "$missing" && resolve "${1%/*}" && mkdir -p "$root$real"; }
)

draft_name='.#nodegraft-draft'

# write_file PATH TEXT: replaces the file at once, and so that it survives a power cut.
write_file() (
	make_directories_above "$1" || exit
	locate "$1"
	draft=$root${real%/*}/$draft_name
	rm -f "$draft" && printf '%s\n' "$2" >"$draft" && flush "$draft" && mv -fT "$draft" "$root$real" && flush "$root${real%/*}/" && exit
	rm -f "$draft"
	exit 1
)

flush() {
	sync "$1" 2>/dev/null || sync
}

# delete PATH: also deletes what a killed `write_file` has left beside it. On a read-only file
# system, even deleting nothing would fail.
delete() {
	! stands "${1%/*}/$draft_name" || rm -f "$root$real"
	! stands "$1" || rm -rf "$root$real"
}

# prune PATH: deletes the directory if it is empty.
prune() {
	! stands "$1" || rmdir "$root$real" 2>/dev/null || :
}

# The installer's own files: the journal, the list of what it added, and the versions that it keeps.
store=/var/lib/nodegraft

# note_added TABLE: its keys are `file` and `directory`.
note_added() (
	rows=$({ read_file $store/added; missing_directories $store; printf '%s\n' "$1"; } | sort -u)
	resolve $store
	mkdir -p "$root$real" && write_file $store/added "$(printf '%s\n' "$rows" | grep -vxF -e '' -e "directory$tab$real")"
)

# os_release KEY: reads the file as systemd does, without running it.
os_release() {
	{ read_file /etc/os-release || read_file /usr/lib/os-release; } |
		sed -n "s/[[:space:]]*\$//; s/^[[:space:]]*$1[[:space:]]*=[[:space:]]*//p" | tail -n 1 | tr -d "\"'\\\\"
}

# Prints nothing where the version is not known.
systemd_version() {
	if [ -z "$baking" ]; then
		systemctl --version
	else
		for libraries in /usr/lib /usr/lib64 /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /lib; do
			list_directory $libraries/systemd 'libsystemd-shared-*'
		done
	fi | sed -n 's/.*libsystemd-shared-/systemd /; s/^systemd \([0-9][0-9]*\).*/\1/p' | sort -n | tail -n 1
}
