#!/usr/bin/env bash
# The first process of node N: its network, containerd, kubelet and kube-proxy.
#
#   node.sh N
set -euo pipefail
source "$(dirname "$0")/common.sh"

readonly n=$1 name=node$1
address=$(node_address "$n")
export PATH=$programs/debian/usr/sbin:$programs/debian/usr/bin:$PATH

isolate_files() {
	mkdir "$logs/$name"
	mount -t tmpfs tmpfs /var/lib
	mount --bind "$logs/$name" /var/log
	mount --make-rshared /
	# The kubelet sets these for the whole machine unless it finds its own values, so it is shown copies.
	local setting key
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		key=${setting%=*}
		echo "${setting#*=}" >"${key##*/}"
		mount --bind "${key##*/}" "/proc/sys/$key"
	done
}

join_network() {
	await "a link to the hub" ip link set eth0 up
	ip address add "$address/24" dev eth0
	ip route add "$service_range" dev eth0
	for other in "${nodes[@]}"; do
		((other == n)) || ip route add "$(pods_of "$other")" via "$(node_address "$other")"
	done
	echo 1 >/proc/sys/net/ipv4/ip_forward
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
	mkdir cni
	cat >cni/pods.conflist <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
		  "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
		  "ipam": {"type": "host-local", "subnet": "$(pods_of "$n")"}}]}
	END
}

start_containerd() {
	# Every image comes from the cluster's registry, whichever one its name begins with.
	mkdir -p registries/_default
	cat >registries/_default/hosts.toml <<-END
		server = "http://$registry"
		[host."http://$registry"]
	END
	cat >containerd.toml <<-END
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"] # It would write to /opt.
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "$registry/catnap-fixture:latest"
		enable_cdi = true
		disable_apparmor = true       # Its profile would stay in the host's kernel.
		restrict_oom_score_adj = true # Root may lack CAP_SYS_RESOURCE.
		registry.config_path = "$PWD/registries"
		cni = {bin_dir = "$programs/debian/usr/lib/cni", conf_dir = "$PWD/cni"}
	END
	spawn "$name-containerd" containerd --config containerd.toml
	await containerd test -S /run/containerd/containerd.sock
}

start_kubelet() {
	cat >kubelet.yaml <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {x509: {clientCAFile: "$scratch/ca.crt"}}
		tlsCertFile: "$scratch/$name.crt"
		tlsPrivateKeyFile: "$scratch/$name.key"
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		cgroupDriver: cgroupfs
		clusterDNS: [$hub_address]
		clusterDomain: cluster.local
		resolvConf: ""
		volumePluginDir: /run/flex-volumes
		failSwapOn: false
		oomScoreAdj: 0
		# A changed Secret reaches a pod within this time, which is otherwise a minute.
		syncFrequency: 5s
		nodeStatusUpdateFrequency: 2s
	END
	spawn "$name-kubelet" kubelet --config=kubelet.yaml --kubeconfig="$scratch/$name.conf" --node-ip="$address"
	await "the kubelet" kubectl get node "$name"
	# The zeros keep it from changing the whole machine's connection tracking.
	spawn "$name-kube-proxy" kube-proxy --kubeconfig="$scratch/kube-proxy.conf" --cluster-cidr="$pod_range" --oom-score-adj=0 \
		--conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
}

become_machine "$name"
trap 'echo "$name has stopped" >"$scratch/failed"' EXIT
mkdir "$scratch/$name"
cd "$scratch/$name"
isolate_files
touch isolated
join_network
start_containerd
start_kubelet
wait -n
