.PHONY: notebook

notebook: .venv/installed-jupyter
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(JUPYTER_OPTIONS) --ServerApp.root_dir=. notebooks/review.ipynb

.venv/installed-jupyter: .venv/installed
	@echo "Installing JupyterLab in .venv (details: install.log)"
	@scripts/logged.sh $(BIN)/pip install -e '.[jupyter]'
	@touch $@
