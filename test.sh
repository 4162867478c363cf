#!/usr/bin/env bash
# Installs the project with its development tools, and runs every check. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/scripts/environment.sh"
install test "torch==2.13.0" "--editable=$root[dev]"
[ -z "${RECWIZ_TEST_DATA:-}" ] || RECWIZ_TEST_DATA=$(cd "$RECWIZ_TEST_DATA" && pwd)
cd "$root"
ruff check .
ruff format --check .
mypy
lint-imports
mkdocs build --strict
exec pytest -q --numprocesses=2 --dist=loadfile "$@"
