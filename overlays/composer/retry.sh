# shellcheck shell=sh
# Starts containerd again after a failure: with fewer extensions, or with the node's own command.

# While this file hides the drop-in of the same name, systemd runs the node's command as it does without us.
mask=/run/systemd/system/$unit.d/~nodegraft.conf
# This file exists once the node's own command has failed too, and until a start succeeds.
fails_alone=$run/fails-alone

# A start job that is waiting becomes this restart, so whoever asked for it sees it succeed. A stop job is left alone.
restart_unit() {
	# The extra start must not use up the unit's limit, unless containerd fails without us too.
	[ -e "$fails_alone" ] || systemctl reset-failed "$unit"
	systemctl restart --no-block --job-mode=fail "$unit"
}

note_success() {
	[ ! -e "$fails_alone" ] || rm -f "$fails_alone"
}

# Composes again, for the reason $1.
retry_composed() {
	warn "containerd is restarted: $1"
	if ! { save_state rejected "$1" && restart_unit; }; then retry_own "$1"; fi
}

write_mask() (
	umask 022
	mkdir -p "${mask%/*}" &&
		printf '%s\n' '# nodegraft deletes this file once containerd has been started.' \
			'[Unit]' RefuseManualStart=no RefuseManualStop=no >"$mask"
)

# Has the next start, and that one alone, be the node's own, for the reason $1.
prepare_own_retry() {
	save_state rejected "$1" && printf '%s\n' "$1" >"$run/rejected" || return
	if ! { write_mask && systemctl daemon-reload; }; then rm -f "$mask"; fi
}

retry_own() {
	prepare_own_retry "$1" && restart_unit
}

own_retry_is_prepared() {
	[ -e "$run/rejected" ] && [ -f "$mask" ]
}

end_own_retry() {
	rm -f "$run/rejected" "$mask" && systemctl daemon-reload
}

# Writes the state for a start that the mask left to systemd.
record_own_retry() {
	read -r reason <"$run/rejected"
	is_retry=yes
	save_fallback "$reason"
	end_own_retry
}

# Lets the next start begin afresh, when the retry that was asked for will not come.
abandon_retry() {
	forget_failures
	save_state fallback "$reason"
	end_own_retry
}

# Tries again after the failure $1, about which containerd said $2.
retry_without_a_suspect() {
	if [ -e "$fails_alone" ]; then
		retry_own "$1 with the composed configuration; containerd's log says why"
	elif leave_out_a_suspect "$1" "$2"; then
		retry_composed "$reason"
	else
		retry_own "$reason; containerd's log says why"
	fi
}

# Whether ExecStart is the composer's. So it is taken to be if systemd cannot be asked.
composer_starts_the_unit() {
	case $(systemctl show --property ExecStart "$unit") in '' | */nodegraft/composer/*) ;; *) return 1 ;; esac
}

# Whether the unit has a job of the type $1, or of any type if $1 is `any`.
has_job() {
	case $1:$(systemctl list-jobs --no-legend "$unit") in any:*"$unit"* | *" $1 "*) ;; *) return 1 ;; esac
}
