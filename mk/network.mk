.PHONY: lab-network

lab-network: setup dev lab-image
	BENCH_REHEARSAL_DIR="$(CURDIR)/reports/lab-network" $(BIN)/pytest -q -s -m lab_long tests/lab/test_network.py
