.PHONY: calibration

calibration: setup
	$(BIN)/python benchmarks/calibration.py
