PYTHON ?= python3
BIN := .venv/bin
# Most tests wait for a tool, so more workers than cores pay.
WORKERS ?= 4
LIBVIRT_PROGRAMS := virsh:libvirt-clients:libvirt-client libvirtd:libvirt-daemon \
	'/usr/lib*/libvirt/*/libvirt_driver_qemu.so /usr/lib/*/libvirt/*/libvirt_driver_qemu.so:libvirt-daemon-driver-qemu'
TEST_PROGRAMS := ssh:openssh-client:openssh-clients sshd:openssh-server pgrep:procps:procps-ng ip:iproute2:iproute \
	ethtool:ethtool ping:iputils-ping:iputils ksh:ksh chromium:chromium sockperf:sockperf git:git perl:perl sudo:sudo \
	pgbench:postgresql:postgresql-contrib sysbench:sysbench redis-server:redis-server:redis redis-benchmark:redis-tools:redis \
	$(LIBVIRT_PROGRAMS) \
	qemu-system-x86_64:qemu-system-x86 '/usr/*/initdb /usr/lib/postgresql/*/bin/initdb:postgresql:postgresql-server'

.PHONY: demo setup dev test lint
.DEFAULT_GOAL := demo

demo: setup
	@scripts/need.sh ip:iproute2:iproute || true
	@PATH="$(CURDIR)/$(BIN):$$PATH" scripts/demo.sh

setup: .venv/installed
	@scripts/need.sh fio:fio iperf3:iperf3 taskset:util-linux

dev: .venv/installed-dev

test: setup dev
	@scripts/need.sh $(TEST_PROGRAMS)
	$(BIN)/pytest -q -rs -n $(WORKERS) --dist worksteal

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bench needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need.sh python3-venv:python3-venv:python3-pip
	@echo "Installing bench and its libraries in .venv (details: install.log)"
	@test -x $(BIN)/pip || scripts/logged.sh $(PYTHON) -m venv .venv
	@scripts/logged.sh $(BIN)/pip install -e .
	@$(BIN)/python -m compileall -q bench
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the test tools in .venv (details: install.log)"
	@scripts/logged.sh $(BIN)/pip install -e '.[dev]'
	@touch $@

include $(wildcard mk/*.mk)
