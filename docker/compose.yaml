# The whole stack on one machine. From the root of the checkout:
#   (umask 077; k8s/make-secrets.sh > docker/.env)
#   docker compose -f docker/compose.yaml up --build --detach
# The servers' settings are those of the Kubernetes manifests.
name: plaquemap

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *confined
  init: true
  read_only: true
  volumes: [/tmp]
  stop_grace_period: 10m
  env_file: ../k8s/base/settings.env
  environment:
    PLAQUEMAP_BUS_URL: ${BUS_URL:?run k8s/make-secrets.sh}
    AWS_ACCESS_KEY_ID: ${SERVICES_ACCESS_KEY:?}
    AWS_SECRET_ACCESS_KEY: ${SERVICES_SECRET_KEY:?}
  networks:
    # Prometheus finds every replica under this name.
    default: {aliases: [services]}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/readyz')"]
  depends_on:
    minio-set-up: {condition: service_completed_successfully}

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

services:
  coordinator:
    <<: *service
    image: plaquemap-coordinator
    build: {<<: *build, args: {SERVICE: coordinator}}
    command: [serve, coordinator]
  ingest:
    <<: *service
    image: plaquemap-ingest
    build: {<<: *build, args: {SERVICE: ingest}}
    command: [serve, ingest]
  preprocess:
    <<: *service
    image: plaquemap-preprocess
    build: {<<: *build, args: {SERVICE: preprocess}}
    command: [serve, preprocess]
  detect:
    <<: *service
    image: plaquemap-detect
    build: {<<: *build, args: {SERVICE: detect}}
    command: [serve, detect]
  postprocess:
    <<: *service
    image: plaquemap-postprocess
    build: {<<: *build, args: {SERVICE: postprocess}}
    command: [serve, postprocess]
  register:
    <<: *service
    image: plaquemap-register
    build: {<<: *build, args: {SERVICE: register}}
    command: [serve, register]
  stats:
    <<: *service
    image: plaquemap-stats
    build: {<<: *build, args: {SERVICE: stats}}
    command: [serve, stats]

  rabbitmq:
    <<: *confined
    image: docker.io/library/rabbitmq:4.2.5-management
    user: "999:999"
    # It files its data under this name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: plaquemap
      RABBITMQ_DEFAULT_PASS: ${BUS_PASSWORD:?}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - ../k8s/components/rabbitmq/plaquemap.conf:/etc/rabbitmq/conf.d/30-plaquemap.conf:ro
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, --quiet, check_port_connectivity]
      start_period: 1m

  minio:
    <<: *confined
    image: &minio quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: [server, /data/objects]
    env_file: [../k8s/components/minio/settings.env, ../k8s/components/minio/events.env]
    environment:
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?}
      MINIO_NOTIFY_AMQP_URL_PRIMARY: ${BUS_URL:?}
      MINIO_NOTIFY_AMQP_QUEUE_DIR_PRIMARY: /data/events
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 10s
    depends_on:
      rabbitmq: {condition: service_healthy}

  minio-set-up:
    <<: *confined
    restart: "no"
    image: *minio
    user: "1000"
    entrypoint: [sh, /set-up/set-up.sh]
    environment:
      HOME: /tmp
      MINIO_ADDRESS: minio:9000
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?}
      SERVICES_ACCESS_KEY: ${SERVICES_ACCESS_KEY:?}
      SERVICES_SECRET_KEY: ${SERVICES_SECRET_KEY:?}
      OPERATOR_SECRET_KEY: ${OPERATOR_SECRET_KEY:?}
    volumes: ["../k8s/components/minio:/set-up:ro"]
    depends_on:
      minio: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: quay.io/prometheus/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/scraping.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus", "../k8s/components/monitoring:/etc/prometheus:ro"]

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.3.1
    env_file: ../k8s/components/monitoring/grafana.env
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../k8s/components/monitoring/datasource.yaml:/etc/grafana/provisioning/datasources/datasource.yaml:ro
      - ../k8s/components/monitoring/dashboards.yaml:/etc/grafana/provisioning/dashboards/dashboards.yaml:ro
      - ../k8s/components/monitoring/dashboard.json:/etc/grafana/dashboards/dashboard.json:ro

volumes:
  rabbitmq:
  minio:
  prometheus:
