#!/bin/bash
# Serves the database `relgate` to the user `relgate`, whose password is $POSTGRES_PASSWORD.
set -euo pipefail
data=/var/lib/postgresql/data

if [[ ! -d $data ]]; then
  rm -rf "$data.new" # left by a first start that was interrupted
  initdb --pgdata="$data.new" --username=relgate --encoding=UTF8 --auth=scram-sha-256 \
    --pwfile=<(echo "$POSTGRES_PASSWORD")
  echo "host all relgate all scram-sha-256" >>"$data.new/pg_hba.conf"
  echo "CREATE DATABASE relgate" | postgres --single -D "$data.new" postgres
  mv "$data.new" "$data"
fi
exec postgres -D "$data" -c listen_addresses='*'
