# Sourced by the scripts beside it. Sets $root, and defines `prepare EXTRA...`, which sets up a
# virtual environment with ch2o, Chainer and those extras, and puts it first on the PATH.
#
#   CH2O_VENV  the environment's folder (default: .venv in the checkout)
#   PYTHON     the Python that makes it (default: the first found of 3.11 or later)

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${CH2O_VENV:-$root/.venv}

find_python() {
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
        [ -z "${PYTHON:-}" ] || break
    done
    echo "ch2o needs Python 3.11 or later: set PYTHON to one" >&2
    return 1
}

create_environment() {
    python=$(find_python)
    echo "Creating $venv" >&2
    "$python" -m venv "$venv" >/dev/null 2>&1 && return
    # Debian's Python has no ensurepip without the python3-venv package.
    "$python" -m venv --without-pip "$venv"
    "$python" -m pip --python "$venv/bin/python" install --quiet pip
}

prepare() {
    "$venv/bin/python" -c 'import pip' 2>/dev/null || create_environment
    PATH=$(cd "$venv" && pwd)/bin:$PATH
    # A stamp is written last, so that an interrupted or outdated install is done again.
    state="$root $(cat "$root/pyproject.toml" "$root/setup.py" | cksum)"
    for extra in "" "$@"; do
        stamp=$venv/ch2o-installed${extra:+-$extra}
        [ "$(cat "$stamp" 2>/dev/null)" != "$state" ] || continue
        echo "Installing ch2o${extra:+[$extra]} into $venv" >&2
        python -m pip install --quiet --editable "$root${extra:+[$extra]}" >&2
        [ -n "$extra" ] || python -m ch2o install-chainer >&2
        echo "$state" >"$stamp"
    done
}
