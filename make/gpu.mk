.PHONY: gpu

gpu: install
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	$(BIN)/pytest -q tests/engine/forest/test_devices.py
	$(BIN)/python benchmarks/forest/readout.py --device cuda
	$(BIN)/python benchmarks/forest/paper_scale.py --device cuda
