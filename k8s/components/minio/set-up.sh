#!/bin/sh
# Makes the buckets, the two accounts and the inbox's events. Safe to run again.
set -eu
export MC_HOST_store="http://admin:$MINIO_ROOT_PASSWORD@$MINIO_ADDRESS" MC_UPDATE=off

admit() {
    printf '%s\n%s\n' "$2" "$3" | mc admin user add store
    mc admin policy create store "$1" "${0%/*}/$1-policy.json"
    mc admin policy attach store "$1" --user "$2"
}

mc mb --ignore-existing store/inbox store/results
admit services "$SERVICES_ACCESS_KEY" "$SERVICES_SECRET_KEY"
admit operator operator "$OPERATOR_SECRET_KEY"
mc event add --ignore-existing --event put,delete store/inbox arn:minio:sqs::PRIMARY:amqp
