# shellcheck shell=sh
# The verb `start`. It prints one shell command, which the unit's main process then runs.

default_config=/etc/containerd/config.toml
config_flag=--config
node_dump=$run/dump.toml
registries=$run/certs.d

# The dump may hold credentials, so it is not kept.
empty_node_dump() {
	[ ! -s "$node_dump" ] || true >"$node_dump"
}

fall_back() {
	empty_node_dump
	save_fallback "$@"
	printf 'exec %s\n' "$own_command"
	exit
}

# Fails this start for the reason $1, so that `stopped` has systemd itself run the node's command.
# The exit status is one that no unit takes for success.
step_aside() {
	save_fallback "$1"
	echo 'exit 71'
	exit
}

# The question holds no secret, in case the answer goes to a log, and no daemon would start with it.
answers_question() {
	printf '%s\n' 'version = 2' 'root = "/dev/null/is-asking"' 'timeouts.nodegraft = "no duration"' >"$run/question.toml" &&
		ask "$node_dump" "$config_flag" "$run/question.toml" config dump &&
		grep -q /dev/null/is-asking "$node_dump"
}

# Whether a wrapper lets containerd read another file, and hands back what containerd prints.
wrapper_answers() {
	answers_question && return
	# The wrapper may give containerd the flag's short name, and containerd refuses the two names together.
	config_flag=-c
	[ "${outcome-}" = 1 ] && answers_question
}

# Writes the node's effective configuration to $node_dump.
ask_for_node_dump() {
	if [ -n "$config" ]; then set -- "$config_flag" "$config"; fi
	if ! ask "$node_dump" "$@" config dump; then
		# containerd 1 has no dump without a file.
		[ -z "$config" ] && [ ! -e "$default_config" ] && ask "$node_dump" config default
		return
	fi
	# Up to 2.0.5, a dump leaves out what the daemon carries over from schema 2. 2.1 added bin_dirs.
	read -r first_line <"$node_dump"
	if [ "$first_line" = 'version = 3' ] && ! grep -q ' bin_dirs = ' "$node_dump"; then
		ask "$node_dump" "$@" config migrate
	fi
}

# Lays the extensions that are not left out over the dump, into $composed. Sets `facts` to what describes the result.
compose() {
	[ ! -d "$registries" ] || rm -rf "$registries"
	facts=$(LEFT_OUT=$culprits$suspects CONFIG=${config:-$default_config} COMPOSED=$composed ADDRESS=$address CTR=$ctr \
		REGISTRIES=$registries awk -f "$here/toml.awk" -f "$here/instructions.awk" -f "$here/dump.awk" -f "$here/driver.awk" \
		-f "$here/meanings.awk" -f "$here/conflicts.awk" -f "$here/registries.awk" -f "$here/compose.awk" \
		/usr/lib/nodegraft/v1/* <"$node_dump" 2>"$run/errors")$newline
}

# Composes, and leaves out each extension that the awk program finds a fault in.
compose_what_fits() {
	until compose; do
		error=$(last_error)
		case $error in
		left_out=*) culprits=$culprits${error#*=}$newline ;;
		*) fall_back "composing failed: $error" ;;
		esac
	done
	[ -s "$composed" ] || fall_back "composing gave an empty configuration"
	case $newline$facts in *"${newline}extension="*) return ;; esac
	left_out=$culprits$suspects
	[ -z "$left_out" ] || fall_back "the extension ${left_out%% *} is left out: ${left_out#* }"
}

compose_what_containerd_accepts() {
	compose_what_fits
	until ask /dev/null "$config_flag" "$composed" config dump; do
		warn "containerd refuses the composed configuration: $(last_error)"
		leave_out_a_suspect "containerd refuses to load" "$(cat "$run/errors")" || fall_back "$reason"
		compose_what_fits
	done
}

log_warnings() {
	lines=$facts
	while [ -n "$lines" ]; do
		line=${lines%%"$newline"*} lines=${lines#*"$newline"}
		value=${line#*=}
		case $line in
		warning=*) warn "$value" ;;
		left_out=*) warn "the extension ${value%% *} is not applied in full: ${value#* }" ;;
		esac
	done
}

start() {
	exit_if_abandoned
	make_run_directory
	load_state
	[ "$own_command_status" = 0 ] || step_aside "${own_command:-the command line of the unit cannot be read}"
	printf 'exec %s\n' "$own_command" >"$run/own-command"
	eval "divide $own_command"
	if [ -e "$run/rejected" ]; then
		# This retry should have been systemd's own, but the drop-in could not be masked.
		read -r reason <"$run/rejected"
		rm -f "$run/rejected"
		is_retry=yes
		fall_back "$reason"
	fi

	[ -z "$obstacle" ] || fall_back "$obstacle"
	command -v awk >/dev/null || fall_back "the node has no awk"
	true >"$composed" || fall_back "$composed cannot be written"
	if [ -n "$is_wrapped" ] && ! wrapper_answers; then
		end_stray_daemons
		fall_back "the unit's command does not let containerd read another configuration and print it" "$(last_error)"
	fi
	ask_for_node_dump || fall_back "containerd cannot print the node's configuration" "$(last_error)"
	# A wrapper may have written the file only now.
	[ -z "$config" ] || [ -e "$config" ] || fall_back "$config does not exist"

	ctr=${program%/*}/ctr
	[ -x "$ctr" ] || ctr=$(command -v ctr)
	compose_what_containerd_accepts
	empty_node_dump

	add_facts left_out "$culprits$suspects"
	log_warnings
	read_clock
	facts="config=$composed${newline}ctr=$ctr${newline}since=$now$newline$facts"
	# The facts have the socket of the composed configuration.
	address=''
	save_state starting '' || fall_back "$run/state cannot be written"
	printf 'exec %s\n' "$lead $config_flag $composed $rest"
}
