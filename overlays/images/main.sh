# With no argument, this is what nodegraft-images.service runs after each start of containerd.
# `status EXTENSION SOCKET` changes nothing, and prints why that extension's images are not ready.
data_root=/usr/lib/nodegraft/v1 named_socket=''

# say KIND TEXT: the journal names the unit, so a message needs no prefix.
say() {
	printf '%s\n' "$2" >&2
}

if [ "${1-}" = status ]; then
	named_socket=$3
	image_faults "$2"
	exit 0
fi

trouble=$(store_images)
[ -z "$trouble" ] || die $failed "$trouble"
# An import that lost to another extension's is no trouble of ctr's, but the operator has to hear of it.
conflicts=$(carried_images | awk -F '\t' '$2 in digests && digests[$2] != $3 { print $2 } { digests[$2] = $3 }')
[ -z "$conflicts" ] || die $failed "extensions carry different images under one name: $(joined "$conflicts")"
