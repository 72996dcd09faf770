# shellcheck shell=sh
# Finds the extensions with which containerd fails, by leaving them out one after another.
# `culprits` lists those that are known to fail, and `suspects` those that are left out on trial, each as `NAME REASON`.

# Leaves out one more extension after the failure $1, about which containerd said $2, and sets `reason`.
# containerd's words only choose whom to try first. Fails if no extension would be left.
leave_out_a_suspect() {
	reason="$1 with the composed configuration"
	suspect=$(printf '%s\n' "$2" | LEFT_OUT=$culprits$suspects FAILURE=$1 COMPOSED=$composed \
		awk -f "$here/toml.awk" -f "$here/instructions.awk" -f "$here/suspect.awk" /usr/lib/nodegraft/v1/*) || return
	reason="the extension ${suspect%% *} is left out: ${suspect#* }"
	suspects=$suspects$suspect$newline
	if applies_several_extensions; then return 0; fi
	# This one has failed alone, which clears the earlier suspects.
	has_several_suspects && convict_last_suspect
}

applies_several_extensions() {
	case $newline$facts in *"${newline}extension="*"${newline}extension="*) ;; *) return 1 ;; esac
}

has_several_suspects() {
	[ -n "${suspects#*"$newline"}" ]
}

# Only the suspect that was left out last is known to have made a difference. The others get another try.
convict_last_suspect() {
	suspects=${suspects%"$newline"}
	culprits=$culprits${suspects##*"$newline"}$newline
	suspects=''
}
