#!/usr/bin/env bash
# Installs the project and runs `recwiz-tok` with these arguments. With none, it prepares the bundled sample.
set -euo pipefail
source "$(dirname "$0")/scripts/environment.sh"
install run "--editable=$root"
[ $# -gt 0 ] || set -- prepare sample --recipe unicrs-rec --out "$root/out/sample" --overwrite
exec recwiz-tok "$@"
