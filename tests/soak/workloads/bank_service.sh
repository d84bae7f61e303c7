#!/bin/sh
# The database of bank.sh as a pod would run it: made if the claims are empty, and else carried on.
# It notes the rows that it starts with in /ledger/found, and then the same as `bank.sh serve`.
set -eu
export PATH="$PATH:/usr/lib/postgresql/15/bin" PGDATA=/data/pgdata PGHOST=/tmp PGDATABASE=postgres
export LC_ALL=C

sql() {
    psql -XqAt -v ON_ERROR_STOP=1 "$@"
}

if [ ! -d "$PGDATA" ]; then
    "${0%/*}/bank.sh" seed
    sync
fi
# The kubelet opens it to the pod's fsGroup, which PostgreSQL refuses.
chmod 700 "$PGDATA"
rm -f "$PGDATA/postmaster.pid"
pg_ctl start --silent --timeout=300
sql -c 'TABLE account ORDER BY id' -c '\echo' -c 'TABLE transfer ORDER BY id' >/ledger/found

printf '%s\n' 'CHECKPOINT \; SELECT redo_lsn FROM pg_control_checkpoint() \watch 1' |
    sql >/ledger/checkpoints &
seq "$(sql -c 'SELECT count(*) + 1 FROM transfer')" 100000000 | sed 's/.*/SELECT * FROM pay(&);/' |
    sql >/ledger/commits
