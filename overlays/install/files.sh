# Which files an install or a removal changes.
# $store/versions has NAME.DIGEST.json, the manifest of the installed and of the previous version,
# and the previous version itself as NAME.DIGEST.raw, with any NAME.DIGEST.roothash.

# Sets `displaced` to the extension's images, links and sidecars. Where a link cannot go, its target does.
find_displaced() {
	displaced=''
	for place in $places; do
		if can_change "$place"; then
			displaced=$displaced$newline$place
		elif resolve "$place" && target=$real && [ -f "$root$target" ] && can_change "$target"; then
			displaced=$displaced$newline$target
		else
			die $failed "cannot change $place, which holds $name" "run this as root; if that directory is read-only, change the node's own image"
		fi
		case $place in /run/*) say warning "whatever put $place there may bring it back at the next boot" ;; esac
	done
	sidecars=$(for place in $places; do sidecars_of "$place"; done)
}

# Sets `destination`. A link that has to stay keeps winning, so the image goes where it leads.
choose_destination() {
	locate "/var/lib/extensions/$name.raw"
	destination=$real hash_file=${real%.raw}.roothash
	if [ -n "$places" ] && ! can_change "${places%%"$newline"*}"; then
		destination=$installed
		[ -z "$root_hash" ] || say warning "the image will be mounted without dm-verity, since its root hash cannot be put beside the link to it"
		root_hash=''
	fi
	can_change "$destination" || die $failed "cannot write $destination" "run this as root, with that directory mounted read-write"
}

# Whether the image is in place, as the next boot needs it. Without its root hash, systemd leaves an
# unsigned hash tree unused.
is_placed() {
	[ "$installed_sha256" = "$sha256" ] || return
	case $places in /run/*) return 1 ;; esac
	first_place=${places%%"$newline"*}
	[ -z "$root_hash" ] || ! can_change "$first_place" || [ "$(read_file "${first_place%.raw}.roothash")" = "$root_hash" ]
}

kept_versions() {
	list_directory $store/versions "$name.*"
}

# Sets `kept` to the name under which the installed image stays for a rollback, if it does.
plan_install() {
	find_displaced
	choose_destination
	locate "$store/versions/$name"
	versions=$real kept='' stale=''
	if [ "$action" = install ] && [ -n "$installed_sha256" ] && [ "$installed_sha256" != "$sha256" ] && is_ours "$installed" "$name"; then
		kept=$versions.$installed_sha256
	fi
	for file in $(kept_versions); do
		case $file in
		"$versions.$sha256.json" | "$kept".*) ;;
		*) [ "$installed_sha256" = "$sha256" ] || stale=$stale$newline$file ;;
		esac
	done
	# shellcheck disable=SC2086 # lists of paths
	plan "$destination" $displaced $sidecars "$hash_file" $stale
	for file in "$versions.$sha256.json" ${kept:+$kept.raw$newline$kept.json$newline$kept.roothash}; do
		stands "$file" || plan "$file"
	done
}

# Copies the image beside its place. It may hold a registry's credentials, so it is for root alone.
stage_image() {
	staged=$root$(aside new "$destination")
	make_directories_above "$destination" && rm -f "$staged" && (umask 077 && cat <"$image" >"$staged") &&
		[ "$(sha256_of "$staged")" = "$sha256" ] && flush "$staged"
}

keep_previous() {
	[ -n "$kept" ] || return 0
	first_place=${places%%"$newline"*}
	make_directories_above "$kept.raw" || return
	stands "$kept.raw" || ln "$root$installed" "$root$kept.raw" 2>/dev/null || (umask 077 && cat <"$root$installed" >"$root$kept.raw") || return
	! text=$(read_file "${first_place%.raw}.roothash") || write_file "$kept.roothash" "$text" || return
	stands "$kept.json" || ! text=$(manifest_in "$installed" "$name") || write_file "$kept.json" "$text"
}

place_image() {
	keep_previous || return
	[ -z "$manifest_text" ] || write_file "$versions.$sha256.json" "$manifest_text" || return
	for path in $sidecars $hash_file; do set_aside "$path" || return; done
	swap_in "$destination" || return
	for path in $displaced $stale; do
		[ "$path" = "$destination" ] || set_aside "$path" || return
	done
	[ -z "$root_hash" ] || write_file "$hash_file" "$root_hash"
}

# Prints what the provisioning files wrote for the extension: kubelet's settings, the definition of
# its updates, and the versions that those fetched. Other files in the same directories are the user's.
provisioned_files() {
	for unit in kubelet k3s k3s-agent rke2-agent rke2-server; do
		echo "$unit_directory/$unit.service.d/90-nodegraft-$name.conf"
	done
	for file in "$store/provisioned/$name.sh" "$store/provisioned/$name.gpg" \
		"$unit_directory/nodegraft-$name.key.service" "$unit_directory/multi-user.target.wants/nodegraft-$name.key.service" \
		/etc/rancher/k3s/config.yaml.d/90-nodegraft-"$name".yaml /etc/rancher/rke2/config.yaml.d/90-nodegraft-"$name".yaml; do
		echo "$file"
	done
	for file in "/etc/sysupdate.$name.d/$name.transfer" "/etc/sysupdate.$name.d/$name.conf"; do
		case $(read_file "$file") in '' | "# In /etc/sysupdate.$name.d/, for "*) echo "$file" ;; esac
	done
	for file in $(list_directory "$store/images/$name" "$name*.raw"; list_directory "/opt/extensions/$name" "$name*.raw"); do
		! is_ours "$file" "$name" || echo "$file"
	done
}

# Sets `doomed`.
plan_removal() {
	find_displaced
	doomed=$displaced$newline$sidecars$newline$(
		kept_versions
		for file in $(provisioned_files); do
			! stands "$file" || ! can_change "$file" || echo "$file"
		done
	)
	# shellcheck disable=SC2086 # a list of paths
	plan $doomed
}

withdraw_files() {
	for path in $doomed; do set_aside "$path" || return; done
}

prune_provisioned() {
	for directory in "/etc/sysupdate.$name.d" $store/provisioned "$store/images/$name" "/opt/extensions/$name"; do prune "$directory"; done
}
