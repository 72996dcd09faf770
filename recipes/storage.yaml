# A storage pool: the iSCSI and NFS clients that CSI drivers expect on a node.
#
# The packages' files in /etc, their users and their directories in /var come along, because `units`
# starts their services. The nodes need a writable /etc.
schema: 1
name: storage
arch: [amd64, arm64]

base:
  distro: debian
  release: 13

sources:
  clients:
    apt: [nfs-common, open-iscsi]
    # Only root mounts volumes on a node, so this needs no setuid bit.
    modes: {/usr/sbin/mount.nfs: "0755"}
  # A node that has no initiator name gets one from its machine ID, which has to be unique.
  iscsi-name:
    files:
      - to: /usr/lib/tmpfiles.d/iscsi-name.conf
        content: 'f /etc/iscsi/initiatorname.iscsi 0600 - - - InitiatorName=iqn.1993-08.org.debian:01:%m\n'

units: [iscsid.service, rpcbind.service]

host:
  modules: [iscsi_tcp]
  sysctls:
    # A node with many volumes runs out of the default number of asynchronous requests.
    fs.aio-max-nr: 1048576

nodes:
  labels: {node.kubernetes.io/storage-clients: "true"}
