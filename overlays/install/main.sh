# Runs one command, with the root locked.

# The programs that this one starts hold the lock too, so the next run waits for those of a killed one.
lock_root() {
	command -v flock >/dev/null || die $failed "the installer needs flock, from util-linux"
	exec 9<"${root:-/}"
	flock -n 9 || { say note "waiting for another installation" && flock 9; }
	# In a trap, dash gives a bare `return` the script's own status, so nothing else may run there.
	trap clear_work EXIT
	trap 'exit $failed' HUP INT TERM
	clear_work
	[ -n "$baking" ] || mkdir -m 700 $work || die $failed "cannot write to /run"
	clear_killed_proof
}

main() {
	# The units that provisioning writes call these two commands, which read their own arguments.
	case ${1-} in
	register | trust-key) read_arguments && mode=$1 && shift ;;
	*) read_arguments "$@" ;;
	esac
	mode=${mode:-install} systemd='' manifest='' old_manifest='' manifest_text='' journal='' settled='' interrupted=''
	restarts='' swaps_containerd='' proves='' baseline='' replaced='' runtime='' state='' cri_config=''
	command -v awk >/dev/null || die $failed "the installer needs awk"
	if [ -z "$baking" ]; then
		[ -d /run/systemd/system ] || die $failed "systemd is not running here" "for an image that is being baked, use --root"
		[ "$(id -u)" = 0 ] || die $failed "only root can do this"
	fi
	case $mode in
	register) run_register "$@"; return ;;
	trust-key) run_trust_key "$@"; return ;;
	esac
	lock_root
	systemd=$(systemd_version)
	case $mode in
	install | rollback | remove)
		migrate_record
		settle
		drop_old_leftovers
		;;
	esac
	case $mode in
	install) run_install ;;
	check) run_check ;;
	status) run_status ;;
	rollback) run_rollback ;;
	remove) run_remove ;;
	labels) [ -n "$baking" ] || true_labels "$name" ;;
	prove-all) run_prove_all ;;
	renew-labels) renew_labels ;;
	esac
	return 0
}

main "$@"
