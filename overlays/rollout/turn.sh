# A DaemonSet starts on all nodes at once, so they take turns. A turn is an annotation of one Lease:
#   turn-NUMBER: NODE REVISION working|failed
# It never expires: a node that went silent in its turn may have been broken by it.
# The Lease has the name of the pod's account, also after Kustomize has renamed both.
lease=/apis/coordination.k8s.io/v1/namespaces/$NAMESPACE/leases/$SERVICE_ACCOUNT
turn=''

# Sets `lease_version`, and `turns` to lines of TURN NODE STATE. Turns of another revision count for nothing.
read_turns() {
	ask 200 GET "$lease"
	lease_version=$(value_of metadata.resourceVersion "$answer")
	turns=$(below metadata.annotations. "$answer" | awk -v revision="$REVISION" '/^turn-[0-9]+\t/ && $3 == revision { print $1, $2, $4 }')
}

# Prints this node's turn.
own_turn() {
	printf '%s\n' "$turns" | while read -r key holder _; do
		[ "$holder" != "$NODE" ] || echo "$key"
	done
}

free_turn() {
	number=1
	while [ $number -le "$AT_ONCE" ]; do
		printf '%s\n' "$turns" | grep -q "^turn-$number " || { echo turn-$number && return; }
		number=$((number + 1))
	done
}

# turn_patch TURN JSON [VERSION]: with a version, the patch fails if the Lease has changed since.
turn_patch() {
	printf '{"metadata":{%s"annotations":{"%s":%s}}}' "${3:+\"resourceVersion\":\"$3\",}" "$1" "$2"
}

# An autoscaler may delete a node in its turn.
free_turns_of_deleted_nodes() {
	for held in $(printf '%s\n' "$turns" | sed -n 's/ working$//p' | tr ' ' =); do
		request GET "/api/v1/nodes/${held#*=}"
		[ "$code" != 404 ] || request PATCH "$lease" "$(turn_patch "${held%%=*}" null "$lease_version")"
	done
}

take_turn() {
	polls=0 stopped_polls=0
	while [ -z "$turn" ]; do
		read_turns
		failure=$(printf '%s\n' "$turns" | sed -n 's/ failed$//p' | head -n 1)
		wanted=$(own_turn)
		if [ -n "$failure" ]; then
			# A rollout may stand still for days, in which the node goes on with the version that it has.
			[ $((stopped_polls % 20)) != 0 ] || label_what_works
			stopped_polls=$((stopped_polls + 1))
			announce "the rollout has stopped, because it failed on ${failure#* }. To try again:
kubectl --namespace $NAMESPACE annotate lease $SERVICE_ACCOUNT ${failure%% *}-"
		elif [ -n "${wanted:=$(free_turn)}" ]; then
			ask '200 409' PATCH "$lease" "$(turn_patch "$wanted" "\"$NODE $REVISION working\"" "$lease_version")"
			[ "$code" != 200 ] || turn=$wanted
			continue
		else
			announce "waiting for a turn"
			[ $((polls % 20)) != 0 ] || label_what_works
			polls=$((polls + 1))
			[ $((polls % 8)) != 1 ] || free_turns_of_deleted_nodes
		fi
		# The PID spreads the nodes' requests.
		pause $((10 + $$ % 10))
	done
	announce "it is this node's turn"
	await_rivals
}

# end_turn JSON: replaces this node's turn, unless a later revision has taken it.
end_turn() {
	while read_turns && turn=$(own_turn) && [ -n "$turn" ]; do
		ask '200 409' PATCH "$lease" "$(turn_patch "$turn" "$1" "$lease_version")"
		[ "$code" != 200 ] || break
	done
	turn=''
}

pass_turn() {
	end_turn null
}

# A failed turn stays in the Lease, where it outlives this pod and stops every node that has not begun.
fail_turn() {
	turn=''
	end_turn "\"$NODE $REVISION failed\""
}

# A pod that is stopped while it waits for other pods gives the node its labels back.
trap '[ -z "$turn" ] || { label_what_works; pass_turn; }' EXIT
