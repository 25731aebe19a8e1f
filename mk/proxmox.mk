.PHONY: lab-proxmox

lab-proxmox: setup dev lab-image
	BENCH_REHEARSAL_DIR="$(CURDIR)/reports/lab-proxmox" $(BIN)/pytest -q -s -m lab_long -k rehearsal tests/lab/test_proxmox.py
