# The entry points. extension/ and worker/ have a Makefile each, and all output goes under $(BUILD).

PG_CONFIG ?= pg_config
PREFIX ?= /usr/local
BUILD ?= $(CURDIR)/build
export PG_CONFIG PREFIX BUILD

DIST ?= dist
VENV = $(BUILD)/venv

# Expanded late, as "make demo" and "make test" begin by installing pg_config. Each server gets a
# directory of its own, and so does each FLAVOR (see extension/Makefile).
EXTENSION_BUILD = $(BUILD)/extension/$(shell $(PG_CONFIG) --includedir-server | tr / _)$(FLAVOR)
EXTENSION_MAKE = mkdir -p $(EXTENSION_BUILD) && \
	$(MAKE) -C $(EXTENSION_BUILD) -f $(CURDIR)/extension/Makefile \
	PG_CONFIG=$(shell command -v $(PG_CONFIG))

# Building and packaging
.PHONY: all extension worker install install-extension install-worker dist deb clean

all: extension worker

extension:
	+$(EXTENSION_MAKE)

worker:
	$(MAKE) -C worker

install: install-extension install-worker

install-extension:
	+$(EXTENSION_MAKE) install

install-worker:
	$(MAKE) -C worker install

# Of the last commit.
RELEASE = lease_claim-$(shell sed -n "s/^default_version = '\(.*\)'/\1/p" lease_claim.control)
dist:
	mkdir -p $(DIST)
	git archive --prefix=$(RELEASE)/ --output=$(DIST)/$(RELEASE).tar.gz HEAD

deb:
	tools/install-packages build deb
	tools/deb $(DIST)

clean:
	rm -rf $(BUILD) dist

# Trying it out
.PHONY: demo demo-probes gpu-programs gpu-check gpu-bundle

# INPUT=dir goes by the environment, so that any name reaches the demo as it was given.
demo demo-probes: export DEMO_INPUT = $(value INPUT)
demo: export DEMO_UI = $(UI)
demo:
	@tools/install-packages build demo
	@echo "Building"
	@tools/sandbox examples/demo/run "$${DEMO_INPUT:-$$($(PG_CONFIG) --includedir-server)}"

PARAGRAPHS ?= 40
demo-probes:
	@tools/install-packages build demo
	@echo "Building"
	@tools/sandbox examples/demo/probes "$${DEMO_INPUT:-$$($(PG_CONFIG) --includedir-server)}" \
		'$(PARAGRAPHS)'

gpu-programs:
	tools/install-packages build
	$(MAKE) -C test/gpu programs

gpu-check: gpu-programs
	tools/sandbox test/gpu/run $(BUILD)/gpu

gpu-bundle: gpu-programs
	tools/install-packages bundle
	tools/gpu-bundle $(BUILD)/gpu $(DIST)/lease-claim-gpu-check.tar.gz

# Tests
.PHONY: test test-all unit-test server-test lint

test:
	tools/install-packages build test
	$(MAKE) -j$$(nproc) --output-sync=target unit-test
	$(MAKE) server-test

# Chaos, fuzzing and sanitizers. Then the tests of each call on the versions of PostgreSQL between
# the oldest and the newest. The newest gets all tests that depend on the version, and those that
# need more installed. The upgrade starts from conda-forge's 15, since the distribution's may be a
# later minor release than the newest pg_dump there can read.
MIDDLE_MAJORS = 16 17
NEWEST_MAJOR = 18
CALL_TESTS = $(addprefix test/, pgtap isolation upgrade/test_schema.py cluster/test_crashes.py)
SERVER_SIDE_TESTS = $(addprefix test/, pgtap isolation cluster property upgrade commands manual \
	worker/test_connections.py worker/test_sinks.py worker/test_tls.py)
test-all: test
	$(MAKE) chaos
	$(MAKE) fuzz FUZZ_SECONDS=
	$(MAKE) sanitize-test
	tools/install-packages browser deb deployment rails
	tools/python-env $(VENV) test/requirements-extra.txt
	set -e; for major in $(MIDDLE_MAJORS); do \
		middle=$$(tools/conda-postgres $$major); \
		$(MAKE) server-test PG_CONFIG=$$middle TESTS="-n 3 -m 'not extra' $(CALL_TESTS)"; \
	done
	set -e; newest=$$(tools/conda-postgres $(NEWEST_MAJOR)); older=$$(tools/conda-postgres 15); \
	$(MAKE) server-test PG_CONFIG=$$newest TESTS="-n 3 -m 'not extra' $(SERVER_SIDE_TESTS)"; \
	OLD_PG_CONFIG=$$older \
		$(MAKE) server-test PG_CONFIG=$$newest TESTS='-n 2 -m extra --timeout 1200'

# Every directory under test/ with a Makefile holds C tests that need no server.
UNIT_TESTS = $(patsubst %/Makefile,%/check,$(wildcard test/*/Makefile))
.PHONY: $(UNIT_TESTS)
unit-test: $(UNIT_TESTS)
$(UNIT_TESTS):
	$(MAKE) -C $(@D) check

# Both build the sanitized functions, so they must not run at once.
test/gpu/check: test/functions/check

TESTS ?= -n 3 -m 'not extra'
server-test:
	tools/python-env $(VENV) test/requirements.txt
	FLAVOR=$(or $(FLAVOR),faults) tools/sandbox $(VENV)/bin/pytest $(TESTS)

lint:
	tools/install-packages build test lint
	tools/python-env $(VENV) test/requirements.txt tools/lint-requirements.txt
	PATH=$(VENV)/bin:$$PATH tools/lint

# The evidence of docs/guarantees.md
.PHONY: chaos fuzz sanitize-test planted-bugs

# A run goes on until it has had all three of CHAOS_SECONDS, CHAOS_ITEMS and CHAOS_FAULTS.
CHAOS_SECONDS ?= 60
CHAOS_ITEMS ?= 0
CHAOS_FAULTS ?= 0
CHAOS_FLAVOR ?= faults
chaos:
	tools/install-packages build chaos
	tools/python-env $(VENV) test/requirements.txt
	FLAVOR=$(CHAOS_FLAVOR) PYTHONPATH=test tools/sandbox $(VENV)/bin/python -m chaos \
		$(if $(SEED),--seed $(SEED)) --seconds $(CHAOS_SECONDS) --items $(CHAOS_ITEMS) \
		--faults $(CHAOS_FAULTS) --keep $(BUILD)/chaos

# Seconds for each target. With none, a short run from a fixed seed.
FUZZ_SECONDS ?= 60
fuzz:
	tools/install-packages build fuzz
	$(MAKE) -C test/fuzz -f fuzz.mk FUZZ_SECONDS=$(FUZZ_SECONDS)

# The extension under ASan and UBSan, and the threads of the supervisor and the runner under TSan.
sanitize-test:
	tools/install-packages build test sanitize
	tools/sanitized $(MAKE) server-test FLAVOR=sanitize \
		TESTS="-n 2 -m 'not extra' test/pgtap test/isolation test/cluster"
	WORKER_SANITIZER=thread tools/sanitized $(MAKE) server-test \
		TESTS="-n 2 -m 'not extra' $(patsubst %,test/worker/test_%.py,connections runner gpus) \
			test/ui/test_calls.py"

planted-bugs:
	tools/install-packages build test chaos
	tools/python-env $(VENV) test/requirements.txt
	PYTHONPATH=test $(VENV)/bin/python -m planted.plant $(BUILD)/planted $(BUGS)

# The figures of docs/performance.md
.PHONY: bench-environment bench bench-scale bench-worker bench-minhash

BENCH = PYTHONPATH=test tools/sandbox $(VENV)/bin/python
MINUTES ?= 20

bench-environment:
	tools/install-packages build bench
	tools/python-env $(VENV) test/requirements.txt bench/requirements.txt

bench: bench-environment
	$(BENCH) bench/engine $(BENCH_OPTIONS)

bench-scale: bench-environment
	$(BENCH) bench/engine/scale.py --minutes $(MINUTES) $(BENCH_OPTIONS)

bench-worker: bench-environment
	$(BENCH) bench/worker/measure.py $(BENCH_OPTIONS)

bench-minhash: bench-environment
	$(MAKE) -C worker/functions
	$(VENV)/bin/python bench/minhash.py $(BUILD)/functions/minhash.so
