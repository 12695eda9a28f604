# shellcheck shell=bash disable=SC2154  # reader.c sets $source and $build.
# Makes this shell look like a reader's, with Troth installed and the sandbox for servers.
set -euo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

# The libraries are used where they were built: installing would relink some while other tests run them.
make -s -C "$build" install-data DESTDIR="$PWD/.installed" >/dev/null
PKG_CONFIG_PATH=$(dirname "$(find "$PWD/.installed" -name troth.pc)")${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
sed -i -e "s|^prefix=|&$PWD/.installed|" -e "s|^libdir=.*|libdir=$build/.libs|" "${PKG_CONFIG_PATH%%:*}"/*.pc
export PKG_CONFIG_PATH PATH=$build:$PATH LD_LIBRARY_PATH=$build/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
ln -s "$source/scripts" scripts

# A program that links a sanitized library must be built with the same flags.
read -ra compiler <<<"$(make -s --no-print-directory -C "$build" print-CC print-CFLAGS | xargs)"
cc() {
    command "${compiler[@]}" -Wall -Wextra -Werror "$@"
}

# administer SERVER: run the SQL on standard input.
administer() {
    "$source/scripts/sandbox" sql "$1"
}

# In place of the tutorial's own lines.
port_of() {
    sed -n "s|^url = .*:\([0-9]*\)/$1\$|\1|p" "$TROTH_SANDBOX/troth.ini"
}
PGPORT=$(port_of orders) MYSQL_TCP_PORT=$(port_of billing)
export PGHOST=127.0.0.1 PGPORT MYSQL_HOST=127.0.0.1 MYSQL_TCP_PORT
