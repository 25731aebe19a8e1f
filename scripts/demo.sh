#!/bin/sh
# Two short runs, their reports, and what they found. docs/demo.md explains them.
# usage: demo.sh [FLAG of `bench run`]...     with `bench` on the PATH
set -eu
here=$(dirname "$0")
scenarios=$(dirname "$here")/scenarios
[ $# -gt 0 ] || set -- --budget 45s

title() { printf '\n== %s ==\n\n' "$1"; }
report() {
  said=$(bench report --out "reports/$1") || return
  printf '%s\n' "$said" | sed -e '/^Wrote /d' -e 's/^/  /'
  echo "  Open reports/$1/index.html"
}

title '1 of 2: reading a scratch file, with fio'
bench run "$scenarios/demo-disk.yaml" --yes "$@"
disk=$(report demo-disk)

if why=$("$here/private-link.sh" true 2>&1); then
  title '2 of 2: UDP over a link in a private network namespace, with iperf3'
  "$here/private-link.sh" sh -euc '
    trap "exit 130" INT TERM HUP  # once bench has put the link back
    mtu() { echo "$1 the run, the kernel gives near0 an MTU of $(cat /sys/class/net/near0/mtu)."; }
    mtu Before; "$@"; echo; mtu After' demo bench run "$scenarios/demo-network.yaml" --yes --allow restarts "$@"
  network="UDP over a private link, whose MTU bench changed and put back:
$(report demo-network)"
else
  title '2 of 2: UDP over the loopback, with iperf3'
  printf 'No private network namespace can be made here (%s), so no setting is changed.\n\n' "$why"
  bench run "$scenarios/demo-loopback.yaml" --yes "$@"
  network="UDP over the loopback, with no setting changed:
$(report demo-loopback)"
fi

title 'What was found, with 95% intervals'
cat <<END
Reading a scratch file, with a deeper queue and larger blocks:
$disk

$network

Next, let bench search for the options that read the most from this disk:
  . .venv/bin/activate
  bench tune scenarios/tune-local.yaml --budget 3m
END
