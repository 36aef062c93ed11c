# Puts the model in Triton on an NVIDIA GPU:
#   docker compose -f docker/compose.yaml -f docker/compose.gpu.yaml up --build --detach
services:
  detect:
    environment:
      PLAQUEMAP_TRITON_URL: triton:8001
    volumes: ["tiles:/dev/shm"]

  triton:
    image: nvcr.io/nvidia/tritonserver:25.08-py3
    restart: unless-stopped
    # That of detect, whose shared memory nobody else may read.
    user: "10001:10001"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    command:
      - tritonserver
      - --model-repository=/models
      - --model-control-mode=poll
      - --repository-poll-secs=5
      - --exit-on-error=false
      - --strict-readiness=false
    environment: {HOME: /tmp}
    volumes: ["models:/models:ro", "tiles:/dev/shm"]
    networks:
      default: {aliases: [triton-replicas]}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  models:
    extends: {file: compose.yaml, service: detect}
    build: !reset null
    pull_policy: never
    command: [triton-models, --out, /models, --backend, onnxruntime, --follow]
    volumes: ["models:/models"]
    networks: !override [default]
    healthcheck: !override {disable: true}

volumes:
  models:
    driver_opts: {type: tmpfs, device: tmpfs, o: "uid=10001,size=1g"}
  tiles:
    driver_opts: {type: tmpfs, device: tmpfs, o: "uid=10001,size=4g"}
