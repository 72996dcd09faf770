# Lists and messages. A list has one item on each line, and a table has a KEY<tab>VALUE on each line.
set -uf
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
export LC_ALL=C SYSTEMD_COLORS=0 SYSTEMD_PAGER=''
umask 022
# A change goes on when its reader has gone.
trap '' PIPE
newline='
'
tab=$(printf '\t')
IFS=$newline

failed=1 misused=2 absent=3 other_image=4 unfit=5 in_use=6

# say KIND TEXT: KIND is note, detail, warning, error or hint. `nodegraft node` reads the tagged form.
say() {
	if [ -n "$is_driven" ]; then
		tag=$1
		for said_line in $2; do
			printf '@%s %s\n' "$tag" "$said_line"
			tag='more'
		done
	else
		case $1 in
		note) printf 'install.sh: %s\n' "$2" ;;
		warning | error | hint) printf 'install.sh: %s: %s\n' "$1" "$2" ;;
		esac
	fi >&2 2>/dev/null || :
}

# die STATUS MESSAGE [HINT]
die() {
	say error "$2"
	[ -z "${3-}" ] || say hint "$3"
	exit "$1"
}

# lookup KEY TABLE: sets `value`, and fails if the table has no such key.
lookup() {
	value=''
	for row in $2; do
		case $row in "$1$tab"*) value=${row#*"$tab"} && return ;; esac
	done
	return 1
}

# value_of KEY TABLE
value_of() {
	lookup "$1" "$2" && printf '%s\n' "$value"
}

# below PREFIX LIST: prints the items that start with PREFIX, without it.
below() {
	for row in $2; do
		case $row in "$1"*) printf '%s\n' "${row#"$1"}" ;; esac
	done
}

# values_below PREFIX TABLE: prints the values of the keys that start with PREFIX.
values_below() {
	for row in $2; do
		case $row in "$1"*) printf '%s\n' "${row#*"$tab"}" ;; esac
	done
}

# is_among ITEM LIST
is_among() {
	case $newline$2$newline in *"$newline$1$newline"*) ;; *) return 1 ;; esac
}

# joined LIST [SEPARATOR]: prints the items on one line.
joined() (
	text=''
	for row in $1; do text=${text:+$text${2-, }}$row; done
	printf '%s\n' "$text"
)

# Turns the JSON on standard input into a table. A key is the path to a value, such as `handlers.0.name`.
read_json() {
	awk "$json_reader"
}

sha256_of() {
	sha256sum <"$1" | cut -c -64
}

# The first three numbers of a version, as one that can be compared.
ordinal() {
	printf '%s\n' "$1" | awk '{ sub(/^[^0-9]*/, ""); sub(/[^0-9.].*/, ""); split($0, n, "."); printf "1%04d%04d%04d\n", n[1], n[2], n[3] }'
}

# is_before VERSION VERSION
is_before() {
	[ "$(ordinal "$1")" -lt "$(ordinal "$2")" ]
}

# Sets `now` to the seconds since the boot.
read_clock() {
	IFS=. read -r now _ </proc/uptime
}
