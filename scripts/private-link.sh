#!/bin/sh
# Runs a command in a network namespace of its own, in which a veth pair joins near0 (198.18.0.1) and far0 (198.18.0.2).
# It needs no root. Only the network's settings are private: files and all other settings are still this machine's.
# usage: private-link.sh COMMAND...
set -eu
PATH="$PATH:/usr/sbin:/sbin"

# Inside, bench counts as root and would keep its journal with those of this machine's own settings.
BENCH_STATE_DIR=$(mktemp -d)
export BENCH_STATE_DIR
trap 'rm -f "$BENCH_STATE_DIR"/* 2>/dev/null || :; rmdir "$BENCH_STATE_DIR" || :' EXIT  # spooled results would stay
trap 'exit 130' INT TERM HUP

[ "$(id -u)" = 0 ] && as_root='' || as_root=--map-root-user
unshare $as_root --net --mount sh -euc '
  mount -t sysfs sysfs /sys
  ip link set lo up
  ip link add near0 type veth peer name far0

  # Both addresses are local, so their traffic would take the loopback. These rules send it over the pair.
  ip rule add priority 100 table local
  ip rule del priority 0
  end() {
    ip address add "198.18.0.$2/24" dev "$1"
    ip link set "$1" up
    ip route add "198.18.0.$3" dev "$1" src "198.18.0.$2" table "$2"
    ip rule add priority "$2" iif lo table "$2"
    echo 1 >"/proc/sys/net/ipv4/conf/$1/accept_local"
    for name in all "$1"; do echo 0 >"/proc/sys/net/ipv4/conf/$name/rp_filter"; done
  }
  end near0 1 2
  end far0 2 1
  exec "$@"' private-link "$@"
