# shellcheck shell=bash
# The combinations of servers and client library to test. What Debian lacks comes from conda-forge.

# Name, PostgreSQL, MySQL or MariaDB, client library, and RabbitMQ if it is not Debian's.
cells='
mariadb             debian  debian   libmariadb
mariadb-mysqlclient pg18    debian   mysqlclient
oldest              pg14    mysql80  mysqlclient
mysql84             pg18    mysql84  mysqlclient
mysql84-libmariadb  debian  mysql84  libmariadb
mysql9              debian  mysql9   mysqlclient
mysql9-libmariadb   pg18    mysql9   libmariadb
rabbitmq4           debian  debian   libmariadb   rabbitmq4'

# Not under $HOME, which the servers' unprivileged user may be unable to read.
cache=$(realpath -m "${TROTH_MATRIX_CACHE:-/var/tmp/troth-matrix-$(id -u)}")

cell_names() {
    awk 'NF { print $1 }' <<<"$cells"
}

# provide NAME: install $cache/NAME, unless it is there.
provide() {
    local program=mysqldump packages
    case $1 in
    pg14) program=postgres packages=(postgresql=14) ;;
    pg18) program=postgres packages=(postgresql=18) ;;
    mysql80) packages=(mysql-server=8.0 mysql-client) ;;
    mysql84) packages=(mysql-server=8.4 mysql-client) ;;
    mysql9) packages=(mysql-server=9 mysql-devel mysql-client) ;; # The last also has the plugin for logging in to MariaDB.
    rabbitmq4) program=rabbitmq-server packages=(rabbitmq-server=4) ;;
    esac
    (umask 022 && mkdir -p "$cache")
    [ -O "$cache" ] || fail "$cache is someone else's; set TROTH_MATRIX_CACHE to a directory of yours"
    [ ! -x "$cache/$1/bin/$program" ] || return 0
    command -v micromamba >/dev/null ||
        fail "micromamba is missing; install it, so that ${packages[*]} can be fetched from conda-forge"
    echo "Installing ${packages[*]} in $cache/$1" >&2
    (umask 022 && quietly micromamba create -y -p "$cache/$1" --override-channels -c conda-forge "${packages[@]}") || {
        rm -rf "${cache:?}/$1"
        exit 1
    }
}

# run_cell NAME PATTERN
run_cell() {
    local postgresql mysql client rabbitmq oracle=$cache/mysql9
    read -r _ postgresql mysql client rabbitmq < <(awk -v name="$1" '$1 == name' <<<"$cells") ||
        fail "there is no cell \"$1\"; use one of: $(cell_names | xargs)"
    unset TROTH_PG_BIN TROTH_MYSQLD TROTH_RABBITMQ
    if [ "$postgresql" != debian ]; then
        provide "$postgresql"
        export TROTH_PG_BIN=$cache/$postgresql/bin
    fi
    if [ "$mysql" != debian ]; then
        provide "$mysql"
        export TROTH_MYSQLD=$cache/$mysql/bin/mysqld
    fi
    if [ -n "$rabbitmq" ]; then
        provide "$rabbitmq"
        export TROTH_RABBITMQ=$cache/$rabbitmq
    fi
    echo "== $1: PostgreSQL from $postgresql, MySQL or MariaDB from $mysql, $client, RabbitMQ from ${rabbitmq:-debian}"
    if [ "$client" = libmariadb ]; then
        build test --enable-werror
        run_suite test "$2"
    else
        provide mysql9
        build mysqlclient --enable-werror --with-mysql=mysqlclient CFLAGS=-O1 MYSQL_CFLAGS="-isystem $oracle/include/mysql" \
            MYSQL_LIBS="-L$oracle/lib -Wl,-rpath,$oracle/lib -lmysqlclient"
        run_suite mysqlclient "$2"
    fi
}
