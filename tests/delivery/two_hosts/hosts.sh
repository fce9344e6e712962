# shellcheck shell=sh disable=SC2016
# Adds a second host to a fresh network namespace. Needs iproute2 and nftables.

# Keeps the namespace's name out of the real /run.
mount -t tmpfs tmpfs /run
ip netns add far
# Without segmentation offload, a dropped packet is one real packet.
ip link add cable gso_max_segs 1 type veth peer name cable netns far gso_max_segs 1

host='
    ip address add "$0/24" dev cable
    ip link set cable up
    nft "add table ip cable; add chain ip cable arrivals { type filter hook input priority 0; }"
'
sh -ec "$host" 192.0.2.1
ip netns exec far sh -ec "$host" 192.0.2.2
