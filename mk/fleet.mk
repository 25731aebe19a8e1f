.PHONY: lab-fleet

lab-fleet: setup dev
	@scripts/need.sh $(TEST_PROGRAMS)
	$(BIN)/pytest -q -m lab_long tests/lab/test_fleet.py
