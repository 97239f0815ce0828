# The proxy with Prometheus, Alertmanager and Grafana. See docs/deploy.md.
name: cachewatch

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  cap_drop: [ALL]
  logging:
    driver: local

x-proxy: &proxy
  <<: *service
  build: .
  # Matches relay.shutdown_grace_s, with time to finish the audits. An idle proxy stops at once.
  stop_grace_period: 11m
  environment: &proxy-environment
    CACHEWATCH_CONFIG: /etc/cachewatch/cachewatch.yaml
    CACHEWATCH_ADMIN_TOKEN: ${CACHEWATCH_ADMIN_TOKEN:-}
    CACHEWATCH_WARNINGS__WEBHOOK_URL: ${CACHEWATCH_WARNINGS__WEBHOOK_URL:-}
    CACHEWATCH_UPSTREAMS__DEMO: http://demo:8790

x-replica: &replica
  <<: *proxy
  profiles: [fleet]
  environment:
    <<: *proxy-environment
    CACHEWATCH_HISTORY__URL: postgresql://cachewatch@postgres/cachewatch
    CACHEWATCH_HISTORY__DIGEST_KEY: ${CACHEWATCH_HISTORY__DIGEST_KEY:-}
    CACHEWATCH_HISTORY__MAX_BYTES: ${CACHEWATCH_HISTORY__MAX_BYTES:-20GiB}
    # Apart from the URL, it needs no percent-encoding.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:-cachewatch}
  depends_on:
    postgres:
      condition: service_healthy

services:
  proxy:
    <<: *proxy
    ports:
      - 127.0.0.1:8788:8788
      - 127.0.0.1:8789:8789
    volumes:
      - &settings ./config/cachewatch.yaml:/etc/cachewatch/cachewatch.yaml:ro
      - history:/data

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.5
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.external-url=http://127.0.0.1:9090
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://127.0.0.1:9093
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - ./config/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    depends_on: [prometheus]
    environment:
      # There is no admin account, and so no default password. Whoever reaches the port may view, not change.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cachewatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./config/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./config/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  # A simulated provider, and a scripted agent that reaches it through the proxy's `demo` route.
  demo:
    <<: *service
    profiles: [demo]
    build: .
    command: [demo-traffic, "http://proxy:8788/demo", --provider-listen, "0.0.0.0:8790"]
    init: true
    healthcheck:
      disable: true
    depends_on:
      proxy:
        condition: service_healthy

  # Two replicas with one history, behind a round-robin balancer.
  postgres:
    <<: *service
    profiles: [fleet]
    image: postgres:15.14
    # The image's own switch from root would need capabilities.
    user: postgres
    shm_size: 256m
    environment:
      POSTGRES_USER: cachewatch
      POSTGRES_PASSWORD: *password
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cachewatch]
      interval: 2s
      retries: 60
    volumes:
      - postgres:/var/lib/postgresql/data

  cachewatch-1:
    <<: *replica
    ports:
      - 127.0.0.1:8791:8789
    volumes: [*settings, "replica-1:/data"]

  cachewatch-2:
    <<: *replica
    ports:
      - 127.0.0.1:8792:8789
    volumes: [*settings, "replica-2:/data"]

  balancer:
    <<: *service
    profiles: [fleet]
    image: nginxinc/nginx-unprivileged:1.28.0
    stop_grace_period: 11m
    ports:
      - 127.0.0.1:8798:8788
    volumes:
      - ./config/nginx/fleet.conf:/etc/nginx/conf.d/default.conf:ro
    # nginx looks up the replicas' addresses when it starts.
    depends_on:
      cachewatch-1: &restarted-with
        condition: service_healthy
        restart: true
      cachewatch-2: *restarted-with

volumes:
  history:
  postgres:
  replica-1:
  replica-2:
  prometheus:
  alertmanager:
  grafana:
