#!/bin/sh
# PostgreSQL in /data, with one large table that every transaction updates at random places.
#
#   big_bank.sh serve      makes the database if there is none, and runs it
#   big_bank.sh grow MIB   ends the load, and adds accounts until the table has that size
#   big_bank.sh load       starts the load, which notes each acknowledged commit in /tmp/commits
#   big_bank.sh check      fails if pg_amcheck or the books find fault, and prints the transfers
set -eu
export PGDATA=/data/pgdata PGHOST=/tmp PGDATABASE=postgres LC_ALL=C

sql() {
    psql -XqAt -v ON_ERROR_STOP=1 "$@"
}

create() {
    initdb --no-sync --no-locale --data-checksums --wal-segsize=1 >/dev/null
    cat >>"$PGDATA/postgresql.conf" <<CONF
listen_addresses = ''
unix_socket_directories = '/tmp'
dynamic_shared_memory_type = mmap
shared_buffers = 8MB
max_connections = 10
max_wal_size = 32MB
checkpoint_warning = 0
log_checkpoints = off
autovacuum = off
max_parallel_workers_per_gather = 0
jit = off
CONF
    pg_ctl start --silent --timeout=300
    sql --file="${0%.sh}.sql"
}

serve() {
    if [ -d "$PGDATA" ]; then
        # The kubelet opens it to the pod's fsGroup, which PostgreSQL refuses.
        chmod 700 "$PGDATA"
        rm -f "$PGDATA/postmaster.pid"
        pg_ctl start --silent --timeout=300
    else
        create
    fi
    touch /tmp/ready
}

grow() {
    sql -c "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
            WHERE application_name = 'load'" -c "CALL grow($1)" -c CHECKPOINT >/dev/null
}

load() {
    export PGAPPNAME=load
    exec </dev/null >/dev/null 2>&1
    printf '%s\n' 'CHECKPOINT \watch 5' | sql &
    seq "$(sql -c 'SELECT count(*) + 1 FROM transfer')" 100000000 | sed 's/.*/SELECT pay(&);/' |
        sql >>/tmp/commits &
}

check() {
    pg_amcheck --heapallindexed >&2
    sql -c 'SELECT audit()'
}

[ "$1" = serve ] || until [ -e /tmp/ready ]; do sleep 1; done
"$@"
