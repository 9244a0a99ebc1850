# Add with: docker compose -f compose.yaml -f compose.gpu.yaml
services:
  zeekml:
    image: zeekml-gpu # or the CPU image would be used, if it has been built
    pull_policy: build
    build:
      args:
        TORCH_INDEX: ""
    mem_limit: 6g
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
