#!/bin/sh
# Prints fresh passwords as NAME=VALUE lines, for the Kubernetes secret or for docker/.env.
set -eu

random() { od -An -N20 -tx1 /dev/urandom | tr -d ' \n'; }

bus=$(random)
cat <<END
BUS_PASSWORD=$bus
BUS_URL=amqp://plaquemap:$bus@rabbitmq:5672/%2F
BUS_API_URL=http://plaquemap:$bus@rabbitmq.plaquemap.svc:15672/%2F
MINIO_ROOT_PASSWORD=$(random)
SERVICES_ACCESS_KEY=services
SERVICES_SECRET_KEY=$(random)
OPERATOR_SECRET_KEY=$(random)
GRAFANA_PASSWORD=$(random)
END
