# A DaemonSet starts on all nodes at once, so they take turns. A turn is an annotation of one Lease:
#   turn-NUMBER: NODE REVISION working|failed
# It never expires: a node that went silent in its turn may have been broken by it.
lease=/apis/coordination.k8s.io/v1/namespaces/$NAMESPACE/leases/$LEASE
turn=''

# Sets `turns` and `lease_version`. Turns of another revision count for nothing.
read_turns() {
	ask 200 GET "$lease"
	lease_version=$(printf '%s\n' "$answer" | sed -n 's/^    "resourceVersion": "\(.*\)",$/\1/p')
	turns=$(entries annotations | sed -n "s/^\(turn-[0-9]* [^ ]*\) $REVISION /\1 /p")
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
		[ -n "$(value_of turn-$number "$turns")" ] || { echo turn-$number && return; }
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
	polls=0
	while [ -z "$turn" ]; do
		read_turns
		failure=$(printf '%s\n' "$turns" | sed -n 's/ failed$//p' | head -n 1)
		wanted=$(own_turn)
		if [ -n "$failure" ]; then
			announce "the rollout has stopped, because it failed on ${failure#* }. To try again:
kubectl --namespace $NAMESPACE annotate lease $LEASE ${failure%% *}-"
		elif [ -n "${wanted:=$(free_turn)}" ]; then
			ask '200 409' PATCH "$lease" "$(turn_patch "$wanted" "\"$NODE $REVISION working\"" "$lease_version")"
			[ "$code" != 200 ] || turn=$wanted
			continue
		else
			announce "waiting for a turn"
			polls=$((polls + 1))
			[ $((polls % 8)) != 1 ] || free_turns_of_deleted_nodes
		fi
		# The PID spreads the nodes' requests.
		pause $((10 + $$ % 10))
	done
	announce "it is this node's turn"
}

# end_turn JSON: leaves a turn alone that a later revision has taken.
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

# Keeps the turn, which stops every node that has not begun. The mark outlives this pod.
fail_turn() {
	turn=''
	end_turn "\"$NODE $REVISION failed\""
}

trap '[ -z "$turn" ] || pass_turn' EXIT
