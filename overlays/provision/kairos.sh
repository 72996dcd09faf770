store=/var/lib/kairos/extensions
image=$name.sysext.raw

# The agent merges nothing if the extension is enabled already, as it is in an upgrade.
# The unit has the node's image policy.
merge() {
  systemctl reload-or-restart systemd-sysext.service && systemctl daemon-reload
}

# The agent takes a regular expression, and would also find an extension with a longer name.
pattern="^${name}[.]sysext[.]raw\$"
# A version that is merged must not be written over.
[ ! -e "$store/$image" ] || mv "$store/$image" "$store/.$image.previous"
if ! { kairos-agent sysext install "file:$work/$image" &&
  kairos-agent sysext enable --common --now "$pattern" && merge &&
  echo "$manifest_sha256  /usr/lib/nodegraft/v1/$name/manifest.json" | sha256sum -c -; }; then
  echo "systemd has not merged the new version of $name: putting back what was there" >&2
  # One image that systemd refuses keeps every extension from merging.
  if [ -e "$store/.$image.previous" ]; then
    mv "$store/.$image.previous" "$store/$image"
  else
    rm -f "$store/$image" "$store/common/$image" "/run/extensions/$image"
  fi
  merge
  exit 1
fi
rm -f "$store/.$image.previous"

# An image has a drop-in for each runtime that it is wired for.
for unit in $runtime_units; do
  if systemctl show --property DropInPaths --value "$unit" | grep -q '/usr/lib/[^ ]*nodegraft'; then
    systemctl try-restart --no-block "$unit" || echo "$unit was not restarted" >&2
  fi
done
