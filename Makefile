# Every target does its own set-up in .venv.

PYTHON ?= python3
OUT ?= results.csv
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: crawl install test lint bench

# make crawl [FILE=urls.txt] [OUT=results.json] [ARGS='-s RATE_LIMIT=10']
crawl: .venv/.crawler
ifdef FILE
	$(BIN)/scrapy crawl urls -a file="$(FILE)" -O "$(OUT)" $(ARGS)
else
	@echo "No FILE was given, so this crawls a demo site on loopback."
	$(BIN)/python -m crawlerproj.demo $(BIN)/scrapy crawl urls -a file=- -a checks=soft_404 -O "$(OUT)" -O -:lines -s RETRY_BACKOFF_BASE=0.1 $(ARGS)
endif
	@echo "The rows are in $(OUT)."

install: .venv/.extras

# Many tests wait on purpose, so six at once pay even on two cores.
test: .venv/.extras
	$(BIN)/pytest --numprocesses=6 --dist=worksteal $(ARGS)

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.extras
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; name one with PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/.crawler: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.extras: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[cluster,parquet,text,dev]'
	@touch $@ .venv/.crawler
