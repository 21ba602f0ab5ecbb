.PHONY: accuracy accuracy-break

# The peers pin older libraries, so they get an environment of their own.
.venv-peers/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --constraint constraints.txt --editable . \
		aeon "autogluon.tabular[catboost,lightgbm]" pandas tsfresh xgboost-cpu
	touch $@

accuracy: .venv-peers/installed
	$(if $(DATA),,$(error Name the data: make accuracy DATA=FOLDER))
	.venv-peers/bin/python benchmarks/forest/accuracy.py "$(DATA)" $(ARGS)

accuracy-break: .venv-peers/installed
	.venv-peers/bin/python benchmarks/forest/break_accuracy.py $(ARGS)
