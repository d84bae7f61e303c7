#!/bin/sh
# PostgreSQL with its data in /data and its WAL in /wal.
#
#   bank.sh seed     makes the database
#   bank.sh serve    runs a copy of the one in /usr/local/seed.tar under load. Its clients note each
#                    acknowledged commit and checkpoint in /ledger
#   bank.sh check    recovers the database, and prints its rows. Exits with 10 and the reason if
#                    PostgreSQL or pg_amcheck finds fault with it
set -eu
export PATH="$PATH:/usr/lib/postgresql/15/bin" PGDATA=/data/pgdata PGHOST=/tmp PGDATABASE=postgres
export LC_ALL=C

sql() {
    psql -XqAt -v ON_ERROR_STOP=1 "$@"
}

start() {
    rm -f "$PGDATA/postmaster.pid"
    pg_ctl start --silent --timeout=300 "$@"
}

seed() {
    initdb --no-sync --no-locale --data-checksums --waldir=/wal/pg_wal --wal-segsize=1 >/dev/null
    cat >>"$PGDATA/postgresql.conf" <<CONF
listen_addresses = ''
unix_socket_directories = '/tmp'
dynamic_shared_memory_type = mmap
shared_buffers = 8MB
max_connections = 10
min_wal_size = 2MB
max_wal_size = 16MB
log_checkpoints = off
jit = off
CONF
    start --log=/dev/null -o --fsync=off
    sql --file="${0%.sh}.sql"
    pg_ctl stop --silent
}

serve() {
    tar -xf /usr/local/seed.tar -C /
    sync
    start
    printf '%s\n' 'CHECKPOINT \; SELECT redo_lsn FROM pg_control_checkpoint() \watch 1' |
        sql >/ledger/checkpoints &
    seq 100000000 | sed 's/.*/SELECT * FROM pay(&);/' | sql >/ledger/commits
}

fault() {
    echo "$*"
    exit 10
}

check() {
    log=$(mktemp)
    start --log="$log" -o '--fsync=off --autovacuum=off' 2>/dev/null ||
        fault "no recovery: $(grep -E 'PANIC|FATAL' "$log")"
    trap 'pg_ctl stop --silent --mode=immediate' EXIT
    grep -q 'automatic recovery in progress' "$log"
    found=$(pg_amcheck --heapallindexed --parent-check 2>&1) || fault "pg_amcheck: $found"
    rows=$(sql -c 'TABLE account ORDER BY id' -c '\echo' -c 'TABLE transfer ORDER BY id' 2>&1) ||
        fault "unreadable: $rows"
    echo "$rows"
}

"$1"
