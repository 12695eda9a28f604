# shellcheck shell=bash
# What the scripts share: installing packages, building, and throwaway directories.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# shellcheck disable=SC2034  # Used by the scripts that source this file.
build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config
    libxxhash-dev libpq-dev libmariadb-dev unixodbc-dev libcurl4-openssl-dev libjansson-dev librabbitmq-dev
    libmicrohttpd-dev lowdown)
# shellcheck disable=SC2034
test_packages=(g++ cmake libpqxx-dev libcmocka-dev libdb-dev libecpg-dev libuv1-dev gnucobol odbc-postgresql odbc-mariadb pgbouncer serf curl chromium prometheus man-db locales)
# shellcheck disable=SC2034
server_packages=(postgresql mariadb-server openssl procps util-linux etcd-server rabbitmq-server etcd-client iproute2)
# shellcheck disable=SC2034
lint_packages=(clang-format clang-tidy shellcheck)

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need PACKAGE...: install those of these Debian packages that are missing.
need() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. You need the equivalents of: $*" >&2
        return
    fi
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2 || echo "Could not refresh the package lists; trying with the old ones." >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
        >/dev/null </dev/null || fail "could not install ${missing[*]}; install them and run this again"
}

# configure_build NAME [CONFIGURE-ARGUMENT...]: configure build/NAME, unless it is so already.
configure_build() {
    local directory=$root/build/$1
    shift
    if [ ! -f "$root/configure" ] || [ "$root/configure.ac" -nt "$root/configure" ]; then
        quietly autoreconf -fi "$root"
    fi
    mkdir -p "$directory"
    if [ ! -f "$directory/Makefile" ] || [ "$(cat "$directory/arguments" 2>/dev/null)" != "$*" ]; then
        (cd "$directory" && quietly "$root/configure" --with-postgresql --with-mysql "$@") || exit
        quietly make -C "$directory" clean
        echo "$*" >"$directory/arguments"
    fi
}

# build NAME [CONFIGURE-ARGUMENT...]: configure build/NAME and make it.
build() {
    configure_build "$@"
    quietly make -C "$root/build/$1" -j"$(nproc)"
}

# quietly COMMAND...: show its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        fail "failed: $*"
    }
}

# Test lanes draw from ranges of their own, since a port looks free while its server is down.
free_port() {
    local port
    while port=$((20000 + ${TROTH_LANE:-0} % 4 * 3000 + RANDOM % 3000)); do
        grep -qi ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 2>/dev/null || break
    done
    echo "$port"
}

# free_ports COUNT: that many different ones, one a line.
free_ports() {
    local ports=
    until [ "$(wc -w <<<"$ports")" = "$1" ]; do
        ports=$({ grep . <<<"$ports" || true; free_port; } | sort -u)
    done
    echo "$ports"
}

# Start throwaway servers for as long as the calling script runs, and name them in $TROTH_SANDBOX.
start_sandbox() {
    TROTH_SANDBOX=$(mktemp -d "${TMPDIR:-/tmp}/troth.XXXXXX")
    export TROTH_SANDBOX
    trap '"$root/scripts/sandbox" down' EXIT
    "$root/scripts/sandbox" up >/dev/null
}
