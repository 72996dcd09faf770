# install.sh's exit statuses.
works=0 broken=1 absent=3 in_use=6
# The readiness probe looks for it.
ready=/run/ready

installer() {
	on_node sh "$own_root/nodegraft/install.sh" "$@"
}

# Sets `status` and `report`. containerd may be in the middle of a start, so one fault is not believed.
read_status() {
	for last in '' '' yes; do
		report=$(installer status 2>&1)
		status=$?
		[ "$status" = $broken ] && [ -z "$last" ] || return 0
		pause 10
	done
}

# change ARGUMENT...: runs install.sh once no pod uses what is merged.
change() {
	unlabel
	while evict_pods; do
		installer "$@"
		result=$?
		# A pod's sandbox can outlast the pod, and a pod can arrive late.
		[ $result = $in_use ] || return $result
		pause 10
	done
}

install_in_turn() {
	image=$own_root/nodegraft/image.raw
	# No pod is evicted for an image that the node would refuse.
	installer check "$image" || return
	if [ "$status" = $broken ]; then
		installer install "$image"
	else
		change install "$image"
	fi || return
	read_status
	say "$report"
	[ "$status" = $works ]
}

# The label is a promise, so it follows the handlers. Repairs are left to the pod's next start.
watch_over() {
	while :; do
		was=$status
		pause 300
		read_status
		[ "$status" != "$was" ] || continue
		say "$report"
		case $status in
		"$works") label && : >$ready ;;
		"$broken" | "$absent") rm -f $ready && unlabel ;;
		*) rm -f $ready ;;
		esac
	done
}

run_install() {
	read_status
	say "$report"
	case $status in "$broken" | "$absent") unlabel ;; esac
	while [ "$status" != $works ]; do
		take_turn
		read_status
		[ "$status" = $works ] || install_in_turn || fail_turn
	done
	label
	pass_turn
	say "the node is labelled"
	: >$ready
	watch_over
}

run_remove() {
	while installer status >/dev/null 2>&1; [ $? != $absent ] || on_node test -d "$data"; do
		take_turn
		change remove && break
		fail_turn
	done
	forget_labels
	pass_turn
	say "the node has neither $name nor its labels"
	: >$ready
	while :; do pause 86400; done
}

for program in nsenter curl; do
	command -v $program >/dev/null || { say "the node has no $program, which the rollout needs" && exit 1; }
done
case ${1-} in
install) run_install ;;
remove) run_remove ;;
*) say "usage: rollout.sh install|remove" && exit 2 ;;
esac
