services:
  box:
    image: ${SAMPLE_METADATA_IMAGE}
    x-default: true
    x-local: true
    command: tail -f /dev/null
    stop_grace_period: 0s
    working_dir: /srv
    environment: {WORD: "${SAMPLE_METADATA_WORD}"}
  vault:
    image: localhost/vftui-test-base:1
    x-local: true
    command: python3 -m http.server 8000
    stop_grace_period: 0s
    working_dir: /opt
    healthcheck: {test: "curl -f localhost:8000", interval: 1s, retries: 200}
