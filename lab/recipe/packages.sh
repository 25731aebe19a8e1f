#!/bin/sh
# Install the guest's Debian packages into FOLDER/root.tar. Further arguments go to mmdebstrap. Run as root.
set -eu
folder=$1
shift

suite=bookworm

# The Debian mirrors among this machine's apt sources, whichever release it runs itself.
mirrors() {
  apt-get indextargets --format "deb \$(REPO_URI) $suite main" 'Identifier: Packages' 'Label: Debian'
  apt-get indextargets --format "deb \$(REPO_URI) $suite-security main" 'Identifier: Packages' 'Label: Debian-Security'
}
[ -n "$(mirrors)" ] || apt-get update || true
mirrors | sort -u > "$folder/sources.list"
set -- "$@" "$suite" "$folder/root.tar"
# Where there are none, mmdebstrap takes its default mirror.
if [ -s "$folder/sources.list" ]; then set -- "$@" "$folder/sources.list"; fi

mmdebstrap --mode=root --variant=apt --architectures=amd64 \
  --include=linux-image-amd64,tiny-initramfs,grub-pc-bin,grub2-common,systemd-sysv,udev,dbus,kmod \
  --include=openssh-server,sudo,procps,util-linux,pciutils,perl-base,e2fsprogs,irqbalance \
  --include=fio,iperf3,ethtool,iproute2,iputils-ping,nvme-cli \
  --aptopt="$(apt-config dump | grep '^Acquire::' | grep -E -i 'proxy|::Check-' || echo 'Acquire::Retries "3";')" \
  --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --dpkgopt='path-exclude=*/kernel/sound/*' --dpkgopt='path-exclude=*/kernel/drivers/gpu/*' \
  --dpkgopt='path-exclude=*/kernel/drivers/media/*' --dpkgopt='path-exclude=*/kernel/drivers/net/wireless/*' \
  --essential-hook='chroot "$1" dpkg-divert --local --no-rename --divert /etc/kernel/tiny-initramfs.unused /etc/kernel/postinst.d/tiny-initramfs' \
  --customize-hook='rm -f "$1"/etc/apt/sources.list "$1"/etc/apt/sources.list.d/* "$1"/etc/apt/apt.conf.d/99mmdebstrap' \
  "$@"
rm "$folder/sources.list"
