LAB_PROGRAMS := qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils:qemu-img mmdebstrap:mmdebstrap iasl:acpica-tools \
	mkfs.ext4:e2fsprogs sfdisk:fdisk:util-linux setpriv:util-linux ip:iproute2:iproute ssh:openssh-client:openssh-clients \
	/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring

.PHONY: lab lab-image lab-stop test-lab test-lab-short

lab-image:
	@scripts/need.sh $(LAB_PROGRAMS)
	@$(PYTHON) -m lab build $(LAB_OPTIONS) >/dev/null

lab: lab-image
	@$(PYTHON) -m lab start $(LAB_OPTIONS)

lab-stop:
	@$(PYTHON) -m lab stop

test-lab: setup dev lab-image
	@$(PYTHON) -m lab build --full >/dev/null
	$(BIN)/pytest -q -m 'lab or lab_long' tests/lab

test-lab-short: setup dev lab-image
	$(BIN)/pytest -q -m 'lab and not lab_long' tests/lab
