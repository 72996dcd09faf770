# Putting the container images that extensions carry into containerd's store.
# The store is its own record: what a name meant before we took it is in that name's labels.
images_file='image-names'
# kubelet's garbage collection passes over an image with this label.
pin_label=io.cri-containerd.pinned
# Every name that we have taken has this label: the digest that the name had before, or `nothing`.
replaced_label=nodegraft.replaced
was_pinned_label=nodegraft.was-pinned

# carries_images DIRECTORY: whether that data directory is of an extension with `host.images`.
carries_images() {
	[ -f "$1/$images_file" ]
}

# Prints EXTENSION, NAME, DIGEST, INDEX-DIGEST and ARCHIVE for each name of a carried image.
carried_images() (
	set +f
	for list in "$data_root"/*/"$images_file"; do
		[ ! -f "$list" ] || cat "$list"
	done
)

# read_carried ROW: sets a variable for each column of `carried_images`.
read_carried() {
	IFS=$tab
	# shellcheck disable=SC2086 # the row is to be split
	set -- $1
	IFS=$newline
	carrier=$1 image_name=$2 image_digest=$3 index_digest=$4 archive=$5
}

# Where extensions give one name to different images, only the first of them is imported.
without_rivals() {
	awk -F '\t' '
		{ rows[NR] = $0; archives[NR] = $5 }
		!($2 in digests) { digests[$2] = $3 }
		digests[$2] != $3 { has_lost[$5] = 1 }
		END { for (n = 1; n <= NR; n++) if (!(archives[n] in has_lost)) print rows[n] }'
}

# Sets `runtime_pid`, and fails if containerd does not run.
containerd_runs() {
	runtime_pid=$(systemctl show --property MainPID --value containerd.service)
	[ "${runtime_pid:-0}" != 0 ]
}

# Sets `ctr` and `store_socket`. The ctr beside the daemon is of the daemon's version.
find_store() {
	daemon=$(readlink "/proc/$runtime_pid/exe")
	ctr=${daemon%/*}/ctr
	[ -x "$ctr" ] || ctr=$(command -v ctr)
	store_socket=${named_socket:-$(served_socket)}
	store_socket=${store_socket:-$(sed -n 's/^address=//p' /run/nodegraft/state 2>/dev/null)}
	store_socket=${store_socket:-/run/containerd/containerd.sock}
}

ctr_images() {
	"$ctr" --address "$store_socket" --namespace k8s.io images "$@" 2>&1
}

# Sets `stored` to a table with the keys `NAME digest` and `NAME LABEL`, or fails with the reason in it.
read_store() {
	find_store
	[ -n "$ctr" ] || { stored="the node has no ctr, which comes with containerd" && return 1; }
	filters=$(printf '%s\n' "$carried" | awk 'NF { print "name==\"" $2 "\"" }')
	# shellcheck disable=SC2086 # a list of filters
	stored=$(ctr_images list "labels.\"$replaced_label\"" $filters) || return
	stored=$(printf '%s\n' "$stored" | awk '$3 ~ /^sha256:/ {
		print $1 " digest\t" $3
		count = split($0, words, /[ ,]+/)
		for (n = 4; n <= count; n++) if (sub(/=/, "\t", words[n])) print $1 " " words[n]
	}')
}

# A unit that does not notify counts as started before containerd listens.
await_store() {
	read_clock
	deadline=$((now + 60))
	until read_store; do
		read_clock
		[ -n "$carried" ] && [ -n "$ctr" ] && [ "$now" -lt $deadline ] && containerd_runs || return 1
		sleep 0.3
	done
}

# A pull of the same image leaves the index under its name, where an import leaves one manifest.
is_stored() {
	is_among "$image_name digest$tab$image_digest" "$stored" || is_among "$image_name digest$tab$index_digest" "$stored"
}

is_pinned() {
	is_among "$image_name $pin_label${tab}pinned" "$stored"
}

# change_store VERB ARGUMENT...: prints ctr's words if it fails.
change_store() {
	said=$(ctr_images "$@") && return
	printf 'ctr images %s: %s\n' "$1" "$(printf '%s\n' "$said" | tail -n 1)"
	return 1
}

# Pins `image_name`. `stored` is from before the import, which may have dropped the name's labels.
take_name() {
	if lookup "$image_name $replaced_label" "$stored"; then
		former=$value was_pinned=$(value_of "$image_name $was_pinned_label" "$stored")
	else
		former=nothing was_pinned=''
		is_stored || ! lookup "$image_name digest" "$stored" || former=$value
		! is_pinned || was_pinned=pinned
	fi
	change_store label "$image_name" "$pin_label=pinned" "$replaced_label=$former" "$was_pinned_label=$was_pinned"
}

# store_archive ROWS: imports one archive unless the store has all of its names, and pins them.
# It adds what it has imported to `new_names`.
store_archive() {
	is_imported=''
	for entry in $1; do
		read_carried "$entry"
		is_stored && continue
		say note "importing $image_name"
		# CRI unpacks an image at its first use, with the snapshotter of that pod's handler.
		change_store import --no-unpack "$archive" || return
		is_imported=yes
		break
	done
	for entry in $1; do
		read_carried "$entry"
		if [ -n "$is_imported" ] || ! is_pinned; then take_name; fi
		[ -z "$is_imported" ] || new_names=$new_names$newline$image_name
	done
}

# release_name NAME: gives it back to the image that had it. If none had, ours stays, since pods may need it.
release_name() {
	image_name=$1
	former=$(value_of "$image_name $replaced_label" "$stored")
	if [ "$former" != nothing ]; then
		# CRI also keeps each image under its ID, until kubelet collects it.
		holder=$(ctr_images list --quiet "target.digest==\"$former\"" | grep '^sha256:' | head -n 1)
		[ -z "$holder" ] || change_store tag --force "$holder" "$image_name" || return
	fi
	was_pinned=$(value_of "$image_name $was_pinned_label" "$stored")
	change_store label "$image_name" "$pin_label=$was_pinned" "$replaced_label=" "$was_pinned_label="
}

# CRI learns of an import by an event, and then labels the image. Until then it would try to pull.
await_cri_images() {
	read_clock
	deadline=$((now + 10))
	for image_name in $1; do
		until is_among "$image_name io.cri-containerd.image${tab}managed" "$stored"; do
			read_clock
			[ "$now" -lt $deadline ] && read_store || return 0
		done
	done
}

# Imports what the store lacks, pins it, and releases what no extension carries any more.
# It prints what went wrong. With nothing to do, it makes one request.
store_images() (
	containerd_runs || exit 0
	# The installer and the unit may get here together. Nothing else locks this directory.
	exec 8</run/systemd/system && flock 8
	carried=$(carried_images)
	await_store || { [ -z "$carried" ] || printf '%s\n' "$stored"; exit 0; }

	wanted=$(printf '%s\n' "$carried" | without_rivals) new_names=''
	for file in $(printf '%s\n' "$wanted" | cut -f 5 | uniq); do
		store_archive "$(printf '%s\n' "$wanted" | grep -F "$tab$file")"
	done
	for taken in $(printf '%s\n' "$stored" | sed -n "s/ $replaced_label$tab.*//p"); do
		case $carried in *"$tab$taken$tab"*) ;; *) release_name "$taken" ;; esac
	done
	[ -z "$new_names" ] || ! read_store || await_cri_images "$new_names"
)

# image_faults EXTENSION: prints why each of its images is not ready for pods. A containerd that does
# not run gets the images when it starts.
image_faults() (
	carries_images "$data_root/$1" && containerd_runs || exit 0
	carried=$(carried_images)
	read_store || { printf '%s\n' "cannot ask containerd for its images: $stored" && exit 0; }
	for entry in $carried; do
		read_carried "$entry"
		[ "$carrier" = "$1" ] || continue
		rivals=$(printf '%s\n' "$carried" | awk -F '\t' -v name="$image_name" -v digest="$image_digest" '$2 == name && $3 != digest { print $1 }')
		if [ -n "$rivals" ]; then
			echo "the extension $(joined "$rivals") carries another image under the name $image_name"
		elif ! lookup "$image_name digest" "$stored"; then
			echo "containerd does not have the image $image_name"
		elif ! is_stored; then
			echo "containerd has another image under the name $image_name"
		elif ! is_pinned; then
			echo "the image $image_name is not pinned"
		fi
	done
)

# settle_images EXTENSION: brings the store up to date, and prints why that extension's images are not ready.
settle_images() (
	trouble=$(store_images)
	faults=$(image_faults "$1")
	if [ -n "$faults" ]; then
		printf '%s\n' "$faults${trouble:+$newline$trouble}"
	elif [ -n "$trouble" ]; then
		say warning "$trouble"
	fi
)
