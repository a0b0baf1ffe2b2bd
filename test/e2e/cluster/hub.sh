#!/usr/bin/env bash
# The cluster's first process. It starts the network, the control plane, DNS, the registry and the
# nodes, and then runs its arguments as a command.
set -euo pipefail
source "$(dirname "$0")/common.sh"

# certify NAME SUBJECT [OPTION...] writes NAME.key and NAME.crt.
certify() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
		-keyout "$1.key" -out "$1.crt" -subj "$2" "${@:3}" 2>>"$logs/openssl.log"
}

# admit NAME SUBJECT [OPTION...] writes a certificate of the cluster's CA, and NAME.conf to use it.
admit() {
	certify "$@" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE
	cat >"$1.conf" <<-END
		apiVersion: v1
		kind: Config
		current-context: e2e
		contexts: [{name: e2e, context: {cluster: e2e, user: $1}}]
		clusters: [{name: e2e, cluster: {server: "https://$hub_address:6443", certificate-authority: "$PWD/ca.crt"}}]
		users: [{name: $1, user: {client-certificate: "$PWD/$1.crt", client-key: "$PWD/$1.key"}}]
	END
}

api_answers_at() { curl --fail --silent --show-error --max-time 2 --cacert ca.crt "https://$1/readyz"; }

start_api_server() {
	certify ca /CN=e2e
	certify api /CN=kube-apiserver -CA ca.crt -CAkey ca.key -addext "subjectAltName=IP:$hub_address,IP:$api_service"
	openssl ecparam -name prime256v1 -genkey -noout -out service-accounts.key
	admit admin /O=system:masters/CN=admin
	spawn etcd etcd --data-dir=etcd --heartbeat-interval=20 --election-timeout=100
	spawn kube-apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
		--advertise-address="$hub_address" --service-cluster-ip-range="$service_range" \
		--tls-cert-file=api.crt --tls-private-key-file=api.key --client-ca-file=ca.crt \
		--service-account-issuer=https://kubernetes.default.svc \
		--service-account-key-file=service-accounts.key --service-account-signing-key-file=service-accounts.key \
		--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement \
		--kubelet-preferred-address-types=InternalIP --kubelet-certificate-authority=ca.crt \
		--kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key
	await "the API server" api_answers_at "$hub_address:6443"
}

start_controllers() {
	local common=(--kubeconfig=admin.conf --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=2000)
	spawn kube-scheduler kube-scheduler "${common[@]}"
	# A Service's endpoints lag behind its pods, as they do on a large or busy cluster.
	spawn kube-controller-manager kube-controller-manager "${common[@]}" --endpointslice-updates-batch-period=500ms \
		--service-account-private-key-file=service-accounts.key --root-ca-file=ca.crt --flex-volume-plugin-dir=flex-volumes
	cat >Corefile <<-END
		.:53 {
		  bind $hub_address
		  errors
		  kubernetes cluster.local {
		    kubeconfig admin.conf e2e
		  }
		}
	END
	spawn coredns coredns -conf Corefile
}

start_node() {
	admit "node$1" "/O=system:nodes/CN=system:node:node$1" -addext "subjectAltName=IP:$(node_address "$1")"
	spawn "node$1" isolate "node$1" "$here/node.sh" "$1"
	local unshare=$!
	await "the namespaces of node$1" test -e "node$1/isolated"
	ip link add "node$1" master hub up type veth peer name eth0 netns "$unshare"
	ip route add "$(pods_of "$1")" via "$(node_address "$1")"
}

nodes_take_pods() {
	[[ $(kubectl get nodes -o jsonpath='{range .items[*]}{.status.conditions[?(@.type=="Ready")].status}{.spec.taints}{end}') == TrueTrue ]]
}

become_machine hub
mount -t tmpfs -o mode=700 tmpfs "$scratch"
export KUBECONFIG=$scratch/admin.conf KUBECACHEDIR=$scratch/kubectl REGISTRY=$registry E2E_CLUSTER=own
pushd "$scratch" >/dev/null

# A bridge with no address of its own would change it as ports join.
ip link add hub address 02:00:00:00:00:01 up type bridge
ip address add "$hub_address/24" dev hub
spawn registry "$programs/fixture" registry "$registry"
start_api_server
start_controllers
admit kube-proxy /CN=system:kube-proxy
for n in "${nodes[@]}"; do start_node "$n"; done
ip route add "$service_range" via "$(node_address 1)"
await "the nodes" nodes_take_pods
await "kube-proxy" api_answers_at "$api_service"
await "the controllers" kubectl get serviceaccount default
echo "Two real nodes are ready after $SECONDS s." >&2

popd >/dev/null
"$@"
