#!/bin/sh
# PID 1 of a node. It starts in the cluster's network, with mount, PID, UTS and IPC namespaces of its own,
# so every mount and process made here ends with it. node.py sets the variables.
set -eu

join_network() {
    ip link delete "$NODE_NAME" 2>/dev/null || true  # Left by an earlier boot.
    ip netns add node
    ip link add "$NODE_NAME" type veth peer name eth0 netns node
    ip link set "$NODE_NAME" master "$BRIDGE" up
    ip route replace "$POD_CIDR" via "$NODE_ADDRESS"
    ip neighbour flush to "$NODE_ADDRESS"
    ip -netns node -batch - <<EOF
link set lo up
address add $NODE_ADDRESS/24 dev eth0
link set eth0 up
route add default via $GATEWAY
EOF
}

enter_cgroups() {
    read -r boot_id </proc/sys/kernel/random/uuid
    for parent in "$@"; do
        mkdir "$parent/$boot_id"
        echo 0 >"$parent/$boot_id/cgroup.procs"
    done
}

# Mounted from inside the cgroup namespace, our cgroup is the root as far as the kubelet can tell.
mount_cgroups() {
    umount --lazy /sys
    mount -t sysfs sysfs /sys
    cd /sys/fs
    if [ "$CGROUP_VERSION" = 2 ]; then
        mount -t cgroup2 cgroup2 cgroup
        mkdir cgroup/init  # A cgroup that hands controllers down may hold no process.
        echo 0 >cgroup/init/cgroup.procs
        sed 's/[^ ][^ ]*/+&/g' cgroup/cgroup.controllers >cgroup/cgroup.subtree_control
        return
    fi
    mount -t tmpfs tmpfs cgroup
    for controllers in $(cut -d: -f2 /proc/self/cgroup); do
        folder=${controllers#name=}
        mkdir "cgroup/$folder"
        mount -t cgroup -o "$controllers" cgroup "cgroup/$folder"
        for alias in $(echo "$folder" | tr , ' '); do
            [ -e "cgroup/$alias" ] || ln -s "$folder" "cgroup/$alias"
        done
    done
}

# The kubelet writes these settings, which no namespace confines. Give it plain files to write to.
shield_kernel_settings() {
    for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
        kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
        [ -e "/proc/sys/$setting" ] || continue
        cat "/proc/sys/$setting" >"/run/${setting##*/}"
        mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
    done
}

if [ "$1" != inside ]; then
    mount -t tmpfs tmpfs /run
    join_network
    enter_cgroups "$@"
    exec nsenter --net=/run/netns/node unshare --cgroup sh "$0" inside
fi

mount_cgroups
shield_kernel_settings
echo "$NODE_NAME" >/proc/sys/kernel/hostname
cd "$NODE_DIR"
mount --bind lib /var/lib
mount --bind log /var/log
mount --make-rshared /

containerd --config containerd.toml &
containerd=$!
until [ -S /run/containerd/containerd.sock ]; do
    kill -0 "$containerd"
    sleep 0.05
done
touch /run/node-has-containerd
# Not by exec: this shell stays to reap orphans.
"$KUBELET" --config kubelet.json --kubeconfig "$KUBECONFIG" --node-ip "$NODE_ADDRESS" &
wait $!
