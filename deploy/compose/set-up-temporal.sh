#!/bin/sh
# Runs on every `docker compose up`, so each step can be repeated.
set -eu

database() {
    temporal-sql-tool --database "$1" create-database
    temporal-sql-tool --database "$1" setup-schema --version 0.0
    temporal-sql-tool --database "$1" update-schema --schema-name "postgresql/v12/$2"
}

schema() {
    database temporal temporal
    database temporal_visibility visibility
}

# Waits out both the server's start and the seconds until a new namespace can be used.
namespace() {
    for _ in $(seq 90); do
        temporal workflow count --namespace default && return
        temporal operator namespace create --namespace default --retention 168h || sleep 2
    done
    return 1
}

"$1"
