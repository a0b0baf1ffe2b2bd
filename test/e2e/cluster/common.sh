# What the cluster's scripts share.
# shellcheck shell=bash disable=SC2034

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../../..")
readonly here root
readonly programs=$root/bin/e2e logs=$root/.local/e2e/logs
# scratch is a tmpfs that only the cluster sees, so its keys end with it.
readonly scratch=$root/.local/e2e/scratch

readonly nodes=(1 2)
readonly hub_address=10.200.0.1 service_range=10.96.0.0/16 api_service=10.96.0.1 pod_range=10.244.0.0/16
readonly registry=$hub_address:5000
node_address() { echo "10.200.0.1$1"; }
pods_of() { echo "10.244.$1.0/24"; }

die() {
	echo "$*" >&2
	exit 1
}

# spawn NAME COMMAND...
spawn() { "${@:2}" </dev/null >"$logs/$1.log" 2>&1 & }

# await WHAT COMMAND... repeats a command until it succeeds. The limit is sized for a loaded machine.
await() {
	local deadline=$((SECONDS + 300)) output
	until output=$("${@:2}" 2>&1); do
		[[ ! -e $scratch/failed ]] || die "$(<"$scratch/failed"); the logs are in $logs"
		((SECONDS < deadline)) || die "Gave up waiting for $1; the logs are in $logs. The last try said: $output"
		sleep 0.5
	done
}

# hierarchies prints the folder of this process's cgroup in each hierarchy.
hierarchies() {
	local controllers path
	while IFS=: read -r _ controllers path; do
		controllers=${controllers#name=}
		[[ ! -d /sys/fs/cgroup/${controllers:-unified} ]] || echo "/sys/fs/cgroup/${controllers:-unified}${path%/}"
	done </proc/$BASHPID/cgroup
}

# isolate CGROUP COMMAND... becomes a command that is the first process of new namespaces. Its
# cgroups lie below the present ones, so the host's limits still hold. It ends with its caller.
isolate() {
	local parent self=$BASHPID
	for parent in $(hierarchies); do
		mkdir -p "$parent/$1"
		if [[ -f $parent/cpuset.cpus ]]; then
			cat "$parent/cpuset.cpus" >"$parent/$1/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$parent/$1/cpuset.mems"
		fi
		# By default, all its programs together would get the share of one.
		[[ ! -f $parent/cpu.shares ]] || echo $((16 * 1024)) >"$parent/$1/cpu.shares"
		echo "$self" >"$parent/$1/cgroup.procs"
	done
	exec setpriv --pdeathsig KILL unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc "${@:2}"
}

# become_machine NAME gives the first process of new namespaces a name, a /run and a /sys of its own.
become_machine() {
	[[ $$ == 1 ]] || die "$0 runs only inside the namespaces that with-cluster.sh makes."
	local controllers folder
	echo "$1" >/proc/sys/kernel/hostname
	mount -t tmpfs tmpfs /run
	umount --lazy /sys
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while IFS=: read -r _ controllers _; do
		folder=${controllers#name=}
		folder=/sys/fs/cgroup/${folder:-unified}
		mkdir "$folder"
		case $controllers in
		'') mount -t cgroup2 none "$folder" ;;
		name=*) mount -t cgroup -o "none,$controllers" none "$folder" ;;
		*) mount -t cgroup -o "$controllers" none "$folder" ;;
		esac
	done </proc/1/cgroup
	ip link set lo up
}
