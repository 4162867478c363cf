# Sourced by run.sh and test.sh. `install NAME REQUIREMENT...` makes .venv if needed, and installs each requirement in
# turn, again only when pyproject.toml has changed.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PATH="$root/.venv/bin:$PATH"

install() {
  local stamp="$root/.venv/installed-$1"
  shift
  [ -x "$root/.venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
  cmp -s "$root/pyproject.toml" "$stamp" && return
  for requirement in "$@"; do
    echo "installing ${requirement#--editable=} into .venv" >&2
    "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check "$requirement"
  done
  cp "$root/pyproject.toml" "$stamp"
}
