# What the full image has beyond the plain one. ../image.sh reads this file, and calls both functions.

configure_more() {
  # Only a test that needs a daemon pays for its start.
  (cd "$root/etc/systemd/system" && rm -f ./*.wants/*virt* ./*.wants/tuned* ./*.wants/openvswitch* ./*.wants/lvm2* \
    ./*.wants/dm-event* ./*.wants/blk-availability* ./*.wants/machines.target ./*.wants/systemd-boot*)
  # tiny-initramfs cannot load a compressed module, and emulation is slow to unpack one.
  chroot "$root" sh -ec 'find /lib/modules/ -name "*.ko.xz" -exec unxz {} +; for each in $(ls /lib/modules); do depmod $each; done'
  # The EFI system partition is on a disk that only a guest with UEFI has.
  echo 'LABEL=LAB-ESP /boot/efi vfat noauto,umask=077 0 0' >> "$root/etc/fstab"
  cat > "$root/etc/systemd/system/lab-esp.service" <<END
[Unit]
ConditionFirmware=uefi
Before=ssh.service

[Service]
Type=oneshot
ExecStart=/bin/systemctl start boot-efi.mount
END
  chroot "$root" systemctl add-wants multi-user.target lab-esp.service
}

# esp.img has systemd-boot, with the entries that kernel-install writes. The firmware goes beside it.
add_more_boot_files() {
  esp=$root/boot/efi
  echo "$cmdline" > "$root/etc/kernel/cmdline"
  mkdir -p "$esp/loader/entries" "$esp/$(cat "$root/etc/machine-id")"
  for copy in BOOT/BOOTX64.EFI systemd/systemd-bootx64.efi; do
    install -D "$root/usr/lib/systemd/boot/efi/systemd-bootx64.efi" "$esp/EFI/$copy"
  done
  for kernel in $kernels; do
    chroot "$root" env BOOT_ROOT=/boot/efi kernel-install add "$kernel" "/boot/vmlinuz-$kernel" "/boot/initrd.img-$kernel"
  done
  # It takes a mounted partition for kernel-install to make the paths relative to that.
  sed -i "s, /boot/efi/, /," "$esp"/loader/entries/*
  truncate -s 258M "$root/esp.img"
  printf 'label: gpt\nstart=2048, size=256M, type=uefi\n' | sfdisk --quiet "$root/esp.img"
  chroot "$root" sh -ec 'mkfs.vfat -F 32 -s 1 -n LAB-ESP --offset 2048 /esp.img 262144; mcopy -s -i /esp.img@@1M /boot/efi/* ::'
  rm -r "${esp:?}"/*
  mv "$root/esp.img" "$folder"
  cp "$root/usr/share/OVMF/OVMF_CODE_4M.fd" "$folder/uefi-code.img"
  cp "$root/usr/share/OVMF/OVMF_VARS_4M.fd" "$folder/uefi-vars.img"
  chmod 444 "$folder"/*.img
}
