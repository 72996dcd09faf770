# What the pod does: `install` or `remove`, and then it stays to say how the node is.
# These are exit statuses of install.sh.
works=0 broken=1 absent=3 in_use=6

# Proves the handlers, and sets `status` and `report`. containerd may be in the middle of a start, and
# kubelet may disturb a proof, so only the third fault in a row is believed.
read_status() {
	for attempt in 1 2 3; do
		report=$(installer status --probe 2>&1)
		status=$?
		[ "$status" = $broken ] && [ $attempt != 3 ] || return 0
		pause 10
	done
}

# run_installer ARGUMENT...: sets `result` to its exit status, and returns that. A change takes a
# while, so what the installer says reaches the log and the readiness probe as it comes.
run_installer() {
	announced=''
	{
		installer "$@" 2>&1
		echo $? >/run/result
	} | tee $reason_file >&2
	read -r result </run/result
	return "$result"
}

# change ARGUMENT...: runs install.sh once no pod uses what is merged.
change() {
	unlabel
	while :; do
		drain
		run_installer "$@"
		# A pod's sandbox can outlast the pod, and a pod can arrive late.
		[ "$result" = $in_use ] || return "$result"
		pause 10
	done
}

install_in_turn() {
	image=$own_root/nodegraft/image.raw
	# No pod is evicted for an image that the node would refuse.
	run_installer check "$image" || return
	if [ "$status" = $broken ]; then
		run_installer install "$image" || return
	else
		change install "$image" || return
	fi
	# The installer has just made the proofs that this reads.
	run_installer status && status=$works
}

# The labels and the pod's readiness follow the proof. Repairs are left to the pod's next start.
watch_over() {
	while :; do
		pause 300
		read_status
		if [ "$status" = $works ]; then
			announce "$report"
			label
			: >$ready_file
		else
			label_what_works
			rm -f $ready_file
			announce "$report"
		fi
	done
}

run_install() {
	read_status
	announce "$report"
	case $status in "$broken" | "$absent") unlabel ;; esac
	while [ "$status" != $works ]; do
		take_turn
		read_status
		[ "$status" = $works ] || install_in_turn || fail_turn
	done
	label
	pass_turn
	say "the node is labelled"
	: >$ready_file
	watch_over
}

is_gone() {
	installer status >/dev/null 2>&1
	[ $? = $absent ] && ! on_node test -d "$data"
}

run_remove() {
	until is_gone; do
		take_turn
		change remove && break
		fail_turn
	done
	forget_labels
	pass_turn
	say "the node has neither $name nor its labels"
	: >$ready_file
	while :; do pause 86400; done
}

for program in awk curl nsenter; do
	command -v $program >/dev/null || { say "the node has no $program, which the rollout needs" && exit 1; }
done
rm -f $ready_file
announce "looking at the node"
case ${1-} in
install) run_install ;;
remove) run_remove ;;
*) say "usage: rollout.sh install|remove" && exit 2 ;;
esac
