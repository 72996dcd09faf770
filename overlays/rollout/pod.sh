# The pod has no programs: its /usr and /bin are links to the node's. Its PIDs are the node's too.
set -uf
export LC_ALL=C
own_root=/proc/$$/root
# The DaemonSet sets these variables.
: "${NODE:?}" "${POD:?}" "${NAMESPACE:?}" "${SERVICE_ACCOUNT:?}" "${REVISION:?}" "${AT_ONCE:?}" "${EVICT_ALL:?}"
# The readiness probe looks for the first file, and otherwise puts the second in the pod's events.
ready_file=/run/ready
reason_file=/run/reason
newline='
'

say() {
	printf '%s\n' "$*" >&2
}

# announce MESSAGE: says what the pod is doing or waiting for, once however often a loop repeats it.
announced=''
announce() {
	[ "$1" != "$announced" ] || return 0
	announced=$1
	say "$1"
	printf '%s\n' "$1" >$reason_file
}

on_node() {
	nsenter --target 1 --mount -- "$@"
}

installer() {
	on_node sh "$own_root/nodegraft/install.sh" "$@"
}

# The pod stops only while it waits, never in the middle of a change.
stopping=''
trap 'stopping=yes' INT TERM

# pause SECONDS
pause() {
	if [ -z "$stopping" ]; then
		sleep "$1" &
		wait $! || kill $! 2>/dev/null
	fi
	[ -z "$stopping" ] || exit 0
}

# Turns the JSON on standard input into a table, which has a PATH<tab>VALUE on each line.
read_json() {
	awk "$json_reader"
}

# below PREFIX TABLE: prints the rows whose path starts with PREFIX, without it.
below() {
	printf '%s\n' "$2" | awk -v prefix="$1" 'index($0, prefix) == 1 { print substr($0, length(prefix) + 1) }'
}

# value_of PATH TABLE: prints the value, and fails if the table has no such path.
value_of() {
	printf '%s\n' "$2" | awk -F '\t' -v path="$1" '$1 == path "" { print $2; found = 1 } END { exit !found }'
}

# is_among WORD WORDS: the words are separated by spaces or newlines.
is_among() {
	for word in $2; do
		[ "$word" != "$1" ] || return 0
	done
	return 1
}
