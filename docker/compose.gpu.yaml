# Add with: docker compose -f compose.yaml -f compose.gpu.yaml
services:
  zeekml:
    build:
      args:
        TORCH_INDEX: ""
    command: [run, --device, cuda]
    mem_limit: 6g
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
