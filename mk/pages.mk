.PHONY: knobs-page workloads-page

knobs-page: .venv/installed
	$(BIN)/bench knobs --markdown > docs/knobs.md

workloads-page: .venv/installed
	$(BIN)/bench workloads --markdown > docs/workload-options.md
