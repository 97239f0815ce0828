# The proxy with Prometheus, Alertmanager and Grafana. See docs/deploy.md.
name: cachewatch

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  cap_drop: [ALL]
  logging:
    driver: local

services:
  proxy:
    <<: *service
    build: .
    # Matches relay.shutdown_grace_s, with time to finish the audits. An idle proxy stops at once.
    stop_grace_period: 11m
    environment:
      CACHEWATCH_CONFIG: /etc/cachewatch/cachewatch.yaml
      CACHEWATCH_ADMIN_TOKEN: ${CACHEWATCH_ADMIN_TOKEN:-}
      CACHEWATCH_WARNINGS__WEBHOOK_URL: ${CACHEWATCH_WARNINGS__WEBHOOK_URL:-}
      CACHEWATCH_UPSTREAMS__DEMO: http://demo:8790
    ports:
      - 127.0.0.1:8788:8788
      - 127.0.0.1:8789:8789
    volumes:
      - ./config/cachewatch.yaml:/etc/cachewatch/cachewatch.yaml:ro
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

volumes:
  history:
  prometheus:
  alertmanager:
  grafana:
