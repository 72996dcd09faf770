# shellcheck shell=sh
# Finds the unit's files, and reads from them what systemd would run.

byte_order_mark=$(printf '\357\273\277') carriage_return=$(printf '\r')

# Prints the unit's file, then its drop-ins in the order in which they apply.
unit_files() {
	paths=$(systemctl show --value --property FragmentPath "$unit" --property DropInPaths 2>/dev/null)
	case $paths in
	/*) printf '%s\n' "$paths" | sed 's|"||g; s|\.conf /|.conf\n/|g' ;;
	*) search_unit_files ;;
	esac
}

# The same from the usual directories, for when systemd cannot be asked.
search_unit_files() {
	set -- /etc/systemd/system /run/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system
	for directory; do
		[ -e "$directory/$unit" ] && echo "$directory/$unit" && break
	done
	for directory; do
		for file in "$directory/$unit.d"/*.conf; do
			[ -e "$file" ] && printf '%s\n' "${file##*/}"
		done
	done | sort -u | while IFS= read -r name; do
		for directory; do
			[ -e "$directory/$unit.d/$name" ] && printf '%s\n' "$directory/$unit.d/$name" && break
		done
	done
}

# Sets `trimmed` to $1 without white space at its ends.
trim() {
	trimmed=${1#"${1%%[![:space:]]*}"}
	trimmed=${trimmed%"${trimmed##*[![:space:]]}"}
}

read_assignment() {
	trim "$1"
	key=$trimmed
	trim "$2"
	case $key in
	ExecStart) exec_start=$trimmed ;;
	ExecSearchPath) search_path=${trimmed:+${search_path:+$search_path:}$trimmed} ;;
	Type) service_type=$trimmed ;;
	esac
}

# Reads one file of the unit from standard input.
read_unit_file() {
	section='' held=''
	while IFS= read -r line || [ -n "$line$held" ]; do
		line=${line#"$byte_order_mark"}
		line=${line%"$carriage_return"}
		trim "$line"
		case $trimmed in [\#\;]*) continue ;; esac
		backslashes=${line##*[!\\]}
		if [ $((${#backslashes} % 2)) = 1 ]; then
			held="$held${line%?} "
			continue
		fi
		trim "$held$line"
		held='' line=$trimmed
		case $section$line in
		"$section"\[*) section=$line ;;
		"[Service]Exec"*=* | "[Service]Type"*=*) read_assignment "${line%%=*}" "${line#*=}" ;;
		esac
	done
}

# Sets `exec_start`, `search_path`, `service_type`, and `fragment`, the unit's own file.
read_unit() {
	exec_start='' search_path='' service_type='' fragment=''
	files=$(unit_files)
	while [ -n "$files" ]; do
		file=${files%%"$newline"*}
		files=${files#"$file"}
		files=${files#"$newline"}
		: "${fragment:=$file}"
		case $file in */~nodegraft.conf | */~nodegraft-hooks.conf) continue ;; esac
		if [ -r "$file" ]; then
			read_unit_file <"$file"
		elif [ "$(systemctl show --value --property NeedDaemonReload "$unit")" != yes ]; then
			# The file has not been deleted, so the unit's restrictions hide it.
			decline "$file cannot be read from within the unit"
		fi
	done
}
