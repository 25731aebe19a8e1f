.PHONY: lab-libvirt

lab-libvirt: setup dev lab-image
	@scripts/need.sh $(LIBVIRT_PROGRAMS)
	BENCH_REHEARSAL_DIR="$(CURDIR)/reports/lab-libvirt" $(BIN)/pytest -q -s -m lab_long -k rehearsal tests/lab/test_libvirt.py
