# shellcheck shell=sh
# Splits a command line into words, and fills in specifiers and variables, by systemd's rules.

# Moves the first character of `text` to `char`.
take() {
	char=${text%"${text#?}"} text=${text#?}
}

# Sets `char` to what the C escape at the start of `text` stands for.
take_escape() {
	case $text in
	x[[:xdigit:]][[:xdigit:]]*) escape=$(printf 0%o "0${text%"${text#???}"}") text=${text#???} ;;
	[0-3][0-7][0-7]*) escape=0${text%"${text#???}"} text=${text#???} ;;
	s*) escape=040 text=${text#?} ;;
	[abfnrtv]*) take && escape=$char ;;
	[\\\"\'\;]*) take && return ;;
	*) return ;;
	esac
	char=$(printf '%b.' "\\$escape")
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
