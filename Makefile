# The environment lives in .venv/ and is built by the first target that needs it.
BIN := $(CURDIR)/.venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
PYTHON ?= python3
EXTRAS := smart-turn,whisper,text,webrtc,dask,dev
OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)
BENCHES := $(filter-out runtime_versions,$(basename $(notdir $(wildcard perf/[a-z]*.py))))

.PHONY: demo lab test lint bench snapshots release runtime-versions env

demo: env
	"$(BIN)/turnlab" run frontier -f params/frontier.yaml --out "$(OUT)"

# Containers often run as root. The server still listens only on localhost, behind its token.
lab: env
	PATH="$(BIN):$$PATH" "$(BIN)/jupyter" lab --allow-root --ServerApp.root_dir=. notebooks/start.ipynb

test: env
	"$(BIN)/pytest" --nbval --nbval-current-env -n 2 --dist loadfile

lint: env
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

# Every script in perf/, or only one: make bench ONLY=speed
bench: env
	@for script in $(or $(ONLY),$(BENCHES)); do \
		echo "== $$script"; "$(BIN)/python" -m perf.$$script || exit 1; done

# The replay against other releases of the runtimes, each in a throwaway environment.
runtime-versions: env
	"$(BIN)/python" -m perf.runtime_versions $(RELEASES)

# Store the notebooks' outputs for nbval again, for all or for some: make snapshots ONLY="frontier errors"
snapshots: env
	"$(BIN)/python" -m tests.snapshots $(ONLY)
	"$(BIN)/ruff" format --quiet tests/notebooks

# Record a release, so that later code is tested against it: make release COMMIT=v0.2.0
release: env
	"$(BIN)/python" -m tests.released.record "$(or $(COMMIT),HEAD)"

env: .venv/.installed

.venv/.installed: pyproject.toml | .venv/.created
	"$(BIN)/python" -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

.venv/.created:
ifneq ($(CONDA),)
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/.venv" --file environment.yml
else
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet torch==2.9.1 torchaudio==2.9.1
endif
	touch $@
