#!/bin/sh
# Prints, quoted for the shell, the command line that systemd would run for containerd.service
# without nodegraft's drop-in. It uses no awk, so that a node without one keeps its command line.

# systemd has already applied Environment= and EnvironmentFile= to this process.
environment=$(export -p)
unset NOTIFY_SOCKET
LC_ALL=C
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
unit=containerd.service
# shellcheck source=quote.sh
. "${0%/*}/quote.sh"

# Prints the unit's file, then its drop-ins in the order in which they apply.
unit_files() {
	paths=$(systemctl show --value --property FragmentPath "$unit" --property DropInPaths 2>/dev/null)
	case $paths in
	/*) printf '%s\n' "$paths" | sed 's|"||g; s|\.conf /|.conf\n/|g' ;;
	*) search_unit_files ;;
	esac
}

# The same from the usual folders, for when systemd cannot be asked.
search_unit_files() {
	set -- /etc/systemd/system /run/systemd/system /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system
	for folder; do
		[ -e "$folder/$unit" ] && echo "$folder/$unit" && break
	done
	for folder; do
		for file in "$folder/$unit.d"/*.conf; do
			[ -e "$file" ] && printf '%s\n' "${file##*/}"
		done
	done | sort -u | while IFS= read -r name; do
		for folder; do
			[ -e "$folder/$unit.d/$name" ] && printf '%s\n' "$folder/$unit.d/$name" && break
		done
	done
}

# Sets `trimmed` to $1 without white space at its ends.
trim() {
	trimmed=${1#"${1%%[![:space:]]*}"}
	trimmed=${trimmed%"${trimmed##*[![:space:]]}"}
}

# Applies the ExecStart= lines on standard input to `exec_start`, unless they are nodegraft's own.
read_unit_file() {
	earlier=$exec_start section='' held=''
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
		*"[Service]ExecStart"*=*/usr/lib/nodegraft/composer/*) exec_start=$earlier && return ;;
		"$section"\[*) section=$line ;;
		"[Service]ExecStart"*=*)
			trim "${line%%=*}"
			[ "$trimmed" = ExecStart ] && trim "${line#*=}" && exec_start=$trimmed
			;;
		esac
	done
}

# Moves the first character of `text` to `char`.
take() {
	char=${text%"${text#?}"} text=${text#?}
}

# Sets `char` to what the C escape at the start of `text` stands for.
take_escape() {
	case $text in
	x[[:xdigit:]][[:xdigit:]]*) code=$(printf %o "0${text%"${text#???}"}") text=${text#???} ;;
	[0-3][0-7][0-7]*) code=${text%"${text#???}"} text=${text#???} ;;
	s*) code=40 text=${text#?} ;;
	t*) code=11 text=${text#?} ;;
	n*) code=12 text=${text#?} ;;
	[\\\"\'\;]*) take && return ;;
	*) return ;;
	esac
	char=$(printf '%b.' "\\0$code")
	char=${char%.}
}

# Sets `words` to the quoted words of $1, split by systemd's rules. $2 reads what follows a backslash.
split() {
	text=$1 words='' word='' open='' begun=''
	while [ -n "$text" ]; do
		take
		case $open$char in
		\'\' | \"\") open='' ;;
		[\'\"]) open=$char begun=1 ;;
		[[:space:]])
			[ -n "$begun" ] && quote "$word" && words="$words $quoted"
			word='' begun=''
			;;
		*\\) $2; word=$word$char begun=1 ;;
		*) word=$word$char begun=1 ;;
		esac
	done
	[ -z "$begun" ] || { quote "$word" && words="$words $quoted"; }
}

specifier() {
	case $1 in
	%) echo % ;;
	n) echo "$unit" ;;
	[NpPjJ]) echo "${unit%.*}" ;;
	f) echo "/${unit%.*}" ;;
	[iI]) ;;
	t) echo /run ;;
	E) echo /etc ;;
	S) echo /var/lib ;;
	C) echo /var/cache ;;
	L) echo /var/log ;;
	D) echo /usr/share ;;
	T) echo /tmp ;;
	V) echo /var/tmp ;;
	d) echo "/run/credentials/$unit" ;;
	h) echo /root ;;
	[ug]) echo root ;;
	[UG]) echo 0 ;;
	y) echo "$fragment" ;;
	Y) echo "${fragment%/*}" ;;
	H) uname -n ;;
	l) uname -n | sed 's/\..*//' ;;
	v) uname -r ;;
	a) uname -m | sed 's/x86_64/x86-64/; s/aarch64/arm64/' ;;
	m) cat /etc/machine-id ;;
	b) sed 's/-//g' /proc/sys/kernel/random/boot_id ;;
	o) os_release ID ;;
	w) os_release VERSION_ID ;;
	W) os_release VARIANT_ID ;;
	B) os_release BUILD_ID ;;
	M) os_release IMAGE_ID ;;
	A) os_release IMAGE_VERSION ;;
	*) printf '%%%s\n' "$1" ;;
	esac
}

os_release() {
	sed -n "s/[\"']//g; s/^$1=//p" /etc/os-release
}

# Sets `word` to $1 with its % specifiers filled in.
fill_specifiers() {
	text=$1 word=''
	while case $text in *%?*) ;; *) false ;; esac do
		word=$word${text%%\%*} text=${text#*%}
		take
		word=$word$(specifier "$char")
	done
	word=$word$text
}

variable() (
	case $1 in '' | [0-9]* | *[!A-Za-z0-9_]*) exit ;; esac
	eval "unset $1; $environment" 2>/dev/null
	eval "printf %s \"\${$1-}\""
)

# Sets `words` to what $1 becomes: `$NAME` alone is split into words, `${NAME}` never is.
fill_variables() {
	case $1 in \$[!\{\$]*) split "$(variable "${1#?}")" take && return ;; esac
	text=$1 word=''
	while [ -n "$text" ]; do
		take
		case $char$text in
		\$\$*) take ;;
		\$\{*\}*)
			name=${text%%\}*}
			case $name in *:*) ;; *) char=$(variable "${name#?}") text=${text#*\}} ;; esac
			;;
		esac
		word=$word$char
	done
	quote "$word"
	words=" $quoted"
}

byte_order_mark=$(printf '\357\273\277') carriage_return=$(printf '\r')
exec_start='' fragment=''
files=$(unit_files)
while [ -n "$files" ]; do
	file=${files%%"$newline"*}
	files=${files#"$file"}
	files=${files#"$newline"}
	[ -r "$file" ] && read_unit_file <"$file"
	: "${fragment:=$file}"
done

split "$exec_start" take_escape
eval "set -- $words"
[ $# -gt 0 ] || exit
prefixes=${1%%[!-@:+!|]*}
fill_specifiers "${1#"$prefixes"}"
shift
case $prefixes in
*\|*) quote "$word $*" && printf '/bin/sh -c %s\n' "$quoted" && exit ;;
*@*) shift ;; # The name for argv[0], which a POSIX shell cannot pass on.
esac
program=$(command -v "$word") || program=$word
quote "$program"
command=$quoted
for argument; do
	fill_specifiers "$argument"
	case $prefixes in
	*:*) quote "$word" && words=" $quoted" ;;
	*) fill_variables "$word" ;;
	esac
	command=$command$words
done
printf '%s\n' "$command"
