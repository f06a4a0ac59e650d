# shellcheck shell=bash
# Ten minutes of good, slow, vanishing and resetting clients, between two network
# namespaces that each lose 1% of their packets. It needs root. SOAK=1m shortens it.

step_soak() {
	install_packages iproute2 nftables
	soak_dir=$(mktemp -d) soak_servers=eddy-soak-servers-$$ soak_clients=eddy-soak-clients-$$
	trap 'ip netns del "$soak_servers"; ip netns del "$soak_clients"; rm -rf "$soak_dir"' EXIT
	go build -o "$soak_dir/eddy" ./cmd/eddy
	go -C interop test -c -o "$soak_dir/soak" ./soak

	ip netns add "$soak_servers"
	ip netns add "$soak_clients"
	ip -n "$soak_servers" link add name wire type veth peer name wire netns "$soak_clients"
	local namespace host=1 lost
	for namespace in "$soak_servers" "$soak_clients"; do
		ip -n "$namespace" address add "10.213.0.$((host++))/30" dev wire
		ip -n "$namespace" link set wire up
		ip netns exec "$namespace" nft 'add table ip loss; add chain ip loss in { type filter hook input priority 0; };
			add rule ip loss in numgen random mod 100 == 0 counter drop'
	done

	ip netns exec "$soak_clients" "$soak_dir/soak" -test.v -test.timeout 30m -test.parallel 16 \
		-soak.time "${SOAK:-10m}" -soak.eddy "$soak_dir/eddy" -soak.namespace "$soak_servers" -soak.host 10.213.0.1
	for namespace in "$soak_servers" "$soak_clients"; do
		lost=$(ip netns exec "$namespace" nft list table ip loss | grep -Po 'packets \K\d+')
		echo "$namespace lost $lost packets"
		((lost > 0)) || die "no packet was lost"
	done
}
