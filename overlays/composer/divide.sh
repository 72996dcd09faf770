# shellcheck shell=sh
# Divides the node's command line, and judges whether arguments added to it can reach containerd.
# Shell text and scripts are only searched here. They always run as the node wrote them.

is_containerd() {
	case ${1##*/} in containerd | containerd[-_.0-9]*) ;; *) return 1 ;; esac
	case $1 in */*) [ -f "$1" ] && [ -x "$1" ] ;; *) command -v "$1" >/dev/null ;; esac
}

names_containerd() {
	for word; do
		if is_containerd "$word"; then return 0; fi
	done
	return 1
}

is_script() {
	[ -f "$1" ] && [ -r "$1" ] && [ "$(head -c 2 "$1")" = '#!' ]
}

# Whether the words are all flags of containerd's, each with its value. Go takes one dash or two.
are_containerd_flags() {
	while [ $# -gt 0 ]; do
		case $1 in --*) flag=${1#-} ;; *) flag=$1 ;; esac
		case ${flag%%=*} in -c | -config | -a | -address | -l | -log-level | -root | -state) ;; *) return 1 ;; esac
		case $1 in *=*) shift ;; *) [ $# -gt 1 ] && shift 2 || return ;; esac
	done
}

# Whether the words that remain are containerd's, and not a wrapper's.
are_containerd_arguments() {
	if [ -n "$expected" ]; then
		return 1
	elif [ -n "$follows_containerd" ]; then
		! names_containerd "$@"
	else
		are_containerd_flags "$@"
	fi
}

# Sets `obstacle` if the script $2, which $1 names, cannot be asked for a dump.
judge_script() {
	if ! printf '%s\n' "$2" | grep -Eq '\$[{1+"]*[@*]|argv|ARGV'; then
		obstacle="$1 does not pass its arguments to containerd; add \"\$@\" after containerd's flags"
	elif printf '%s\n' "$2" | grep -qw tee; then
		obstacle="$1 runs tee, which would copy the credentials in containerd's configuration"
	fi
}

# Judges a word that follows a shell's name. `expected` says what that shell makes of its next word.
judge_shell_argument() {
	case $expected:$1 in
	option:--* | text:-*) ;;
	option:[-+]*[oO]) expected=option_value ;;
	option:-*c*) expected=text ;;
	option:[-+]* | option_value:*) expected=option ;;
	text:*)
		expected=name
		judge_script "the unit's shell command" "$1"
		;;
	name:*) expected='' ;;
	option:*)
		expected=''
		if [ -f "$1" ]; then judge_script "$1" "$(cat "$1")"; fi
		;;
	esac
}

# Judges a word that may name a program.
judge_program() {
	case ${1##*/} in sh | bash | dash | ash | ksh | mksh | zsh)
		expected=option shell=$1
		return
		;;
	esac
	if is_script "$1"; then
		judge_script "$1" "$(cat "$1")"
	elif is_containerd "$1"; then
		follows_containerd=yes program=$1
	fi
}

add_to_lead() {
	quote "$@"
	lead="$lead $quoted"
}

take_lead_word() {
	follows_containerd=''
	if [ -n "$expected" ]; then judge_shell_argument "$1"; else judge_program "$1"; fi
	[ -n "$follows_containerd" ] || is_wrapped=yes
	add_to_lead "$1"
}

# Divides a command line into `lead` (wrappers, containerd, and its flags but for --config), `config`,
# and `rest` (from the first word that is no flag, where containerd stops reading flags).
# Also sets `address`, `program`, `is_wrapped` and `obstacle`.
divide() {
	lead='' config='' address='' program='' is_wrapped='' obstacle='' expected=''
	take_lead_word "$1"
	shift
	until [ $# = 0 ] || are_containerd_arguments "$@"; do
		take_lead_word "$1"
		shift
	done
	# `sh -c` takes the first word after its text for $0, which is otherwise the shell's name.
	if [ "$expected" = name ]; then add_to_lead "$shell"; fi

	while [ $# -gt 0 ]; do
		case $1 in
		-?*=*) flag=${1%%=*} value=${1#*=} && shift ;;
		-[!-]* | --?*)
			[ $# -gt 1 ] || break
			flag=$1 value=$2 && shift 2
			;;
		*) break ;;
		esac
		case $flag in
		-c | --c | -config | --config) config=$value && continue ;;
		-a | --a | -address | --address) address=$value ;;
		esac
		add_to_lead "$flag" "$value"
	done
	quote "$@"
	rest=$quoted
}
