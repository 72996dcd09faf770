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

units: [iscsid.service, rpcbind.service]

host:
  modules: [iscsi_tcp]
  sysctls:
    # A node with many volumes runs out of the default number of asynchronous requests.
    fs.aio-max-nr: 1048576
  files:
    # iscsid replaces this line with a name of the node's own, which then outlasts upgrades and removal.
    /etc/iscsi/initiatorname.iscsi: {content: "GenerateName=yes\n"}

nodes:
  labels: {node.kubernetes.io/storage-clients: "true"}
