.PHONY: knobs-page

knobs-page: .venv/installed
	$(BIN)/bench knobs --markdown > docs/knobs.md
