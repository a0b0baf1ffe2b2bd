#!/usr/bin/env bash
# Fails, and says why, unless this host can run real nodes.
set -euo pipefail
source "$(dirname "$0")/common.sh"

refuse() { die "$* To test on a cluster that you have, see docs/development.md."; }

((EUID == 0)) || refuse "Real nodes need root, for their namespaces, mounts and cgroups."
[[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || refuse "These nodes need cgroup v1, and this host has v2."
[[ -f /usr/share/keyrings/debian-archive-keyring.gpg ]] || refuse "These nodes take containerd from Debian's packages, and this host is not Debian."
[[ $root != /var/lib/* && $root != /var/log/* && $root != /run/* ]] || refuse "A node has its own /var/lib, /var/log and /run, and so cannot see $root."
for program in curl openssl setpriv unshare; do
	type -P "$program" >/dev/null || refuse "These nodes need $program, which is not on the PATH."
done
unshare --net --mount --cgroup --pid --fork true || refuse "This host lets not even root make namespaces."
