#!/usr/bin/env bash
# Sets up a Python environment on first use, then runs a ptem command: directly for a local
# master, through spark-submit for any other.
#
#   ./submit.sh COMMAND [ARGUMENTS] [SPARK-SUBMIT OPTIONS] [--dry-run]
#   ./submit.sh test | integration | slow | lint | extras | benchmark NAME
#
# PTEM_VENV moves the environment. PTEM_PYTHON picks the interpreter that makes it.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=${PTEM_VENV:-$here/.venv}
python=$venv/bin/python

refuse() { # what is wrong, then the package in apt, dnf and Homebrew
    local install="sudo apt install $2"
    if command -v brew >/dev/null; then install="brew install $4"; fi
    if command -v dnf >/dev/null; then install="sudo dnf install $3"; fi
    echo "submit.sh: $1. Install it with: $install" >&2
    exit 2
}

check_java() {
    local report version needed=25
    # A site's own Spark may be one that cannot run on it.
    [[ -z ${SPARK_HOME:-} ]] || needed=17
    report=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1) || report=
    [[ $report =~ version\ \"([0-9]+) ]] && version=${BASH_REMATCH[1]} || version=0
    ((version >= needed)) ||
        refuse "Java $needed or newer is needed" openjdk-25-jre-headless java-25-openjdk-headless openjdk@25
}

check_maven() {
    [[ $(mvn --version 2>/dev/null) =~ Maven\ ([0-9]+)\.([0-9]+) ]] &&
        ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 310)) ||
        { echo "submit.sh: Maven 3.10 or newer is needed, from https://maven.apache.org." >&2 && exit 2; }
}

is_new_enough() { # an interpreter
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
}

make_environment() {
    local candidate
    if [[ -x $python && ${PTEM_VENV:-} ]]; then
        echo "submit.sh: $venv has a Python older than 3.14. Point PTEM_VENV at a new folder." >&2
        exit 2
    fi
    # On a later Python, pip has to compile two of py7zr's dependencies.
    for candidate in ${PTEM_PYTHON:-python$(<"$here/.python-version") python3 python3.15}; do
        if is_new_enough "$candidate"; then
            [[ ! -x $python ]] || rm -rf "$venv"
            "$candidate" -m venv "$venv"
            return
        fi
    done
    refuse "Python 3.14 or newer, with venv, is needed" python3.14-venv python3.14 python@3.14
}

install() { # the extras to install with the package, if any
    local part wanted missing= extras=$*
    wanted=$({ echo "$here"; cat "$here/pyproject.toml" "$here/constraints.txt"; } | cksum)
    for part in job "$@"; do
        [[ -x $python && -f $venv/installed-$part && $(<"$venv/installed-$part") == "$wanted" ]] || missing=1
    done
    [[ $missing ]] || return 0
    is_new_enough "$python" || make_environment
    echo "submit.sh: installing packages in $venv. This takes a few minutes, once." >&2
    "$python" -m pip install --quiet --disable-pip-version-check \
        --constraint "$here/constraints.txt" --editable "$here${1:+[${extras// /,}]}" >&2
    for part in job "$@"; do echo "$wanted" >"$venv/installed-$part"; done
}

install_extras() { # What the tests of lakes, YARN, the report and installation need.
    check_java
    install test integration connect
    local jars
    for jars in connectors hadoop; do
        ! cmp -s "$here/tests/$jars/pom.xml" "$venv/$jars/pom.xml" || continue
        check_maven
        rm -f "${venv:?}/$jars"/*.jar
        mvn --quiet --batch-mode --file "$here/tests/$jars/pom.xml" \
            dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$venv/$jars"
        cp "$here/tests/$jars/pom.xml" "$venv/$jars/"
    done
}

case ${1:-} in
    test)
        check_java
        install test
        cd "$here"
        exec "$python" -m pytest --numprocesses 2 --dist loadfile "${@:2}"
        ;;
    integration | slow)
        install_extras
        if [[ $1 == slow ]]; then selection=slow; else selection="integration and not slow"; fi
        cd "$here"
        exec "$python" -m pytest -m "$selection" "${@:2}"
        ;;
    extras)
        install_extras
        exit
        ;;
    lint)
        install lint
        cd "$here"
        "$python" -m ruff check .
        "$python" -m ruff format --check .
        "$venv/bin/lint-imports" --no-cache
        exec "$python" -m mypy
        ;;
    benchmark)
        check_java
        install benchmarks
        cd "$here"
        exec "$python" -m "benchmarks.${2:?give the name of a file in benchmarks/}" "${@:3}"
        ;;
esac
if [[ ${SPARK_REMOTE:-} || " $* " == *" --remote"[\ =]* ]]; then
    install connect
else
    case ${1:-} in
        "" | route | show | report | label | export | compare | runs | rollback | forget) ;;
        -h | --help | --version) ;;
        *) check_java ;;
    esac
    install
fi
exec "$python" -P -m ptem_spark.cli.submit "$@"
