# A disposable HTCondor pool. docs/containers.md describes its settings.
x-host: &host
  image: ${POOL_IMAGE:-exact-negotiator}
  volumes:
    - key:/var/lib/pool-key:ro
    - &config ${POOL_CONFIG:-./config}:/etc/condor/pool.d:ro

services:
  central-manager:
    <<: *host
    command: central-manager
    hostname: central-manager
    environment:
      POOL_NEGOTIATOR: ${POOL_NEGOTIATOR:-ours}
    ports:
      - 127.0.0.1:${POOL_STATUS_PORT:-8080}:8080
    volumes:
      - key:/var/lib/pool-key
      - accountant:/var/spool/condor
      - *config

  access-point:
    <<: *host
    command: access-point
    hostname: access-point
    depends_on: [central-manager]

  execute:
    <<: *host
    command: execute
    depends_on: [central-manager]
    deploy:
      replicas: ${POOL_NODES:-2}

volumes:
  key:
  accountant:
