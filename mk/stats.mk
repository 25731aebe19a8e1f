.PHONY: calibration

calibration: setup
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/short_rounds.py
	$(BIN)/python benchmarks/search.py
	$(BIN)/python benchmarks/fleet_calibration.py
