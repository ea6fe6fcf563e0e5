# mpiflow on one machine, against the cluster in a kubeconfig. See docs/installing.md.
#
# The worker shares the host's network, since local clusters listen on the host's loopback.
# So do Prometheus and Grafana, which follow it. Every port binds to 127.0.0.1.
name: mpiflow

x-admin-tools: &admin-tools
  image: temporalio/admin-tools:1.31.0
  init: true
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    SQL_PLUGIN: postgres12
    SQL_HOST: postgresql
    SQL_PORT: "5432"
    SQL_USER: temporal
    SQL_PASSWORD: &password ${MPIFLOW_DB_PASSWORD:-temporal}
  volumes:
    - ./deploy/compose/set-up-temporal.sh:/set-up-temporal.sh:ro

services:
  postgresql:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *password
    volumes:
      - postgresql:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  temporal-schema:
    <<: *admin-tools
    command: [sh, /set-up-temporal.sh, schema]
    depends_on:
      postgresql: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgresql
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0 # Inside its container.
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic-config.yaml
      LOG_LEVEL: warn
    volumes:
      - ./deploy/compose/temporal-dynamic-config.yaml:/etc/temporal/dynamic-config.yaml:ro
    ports:
      - 127.0.0.1:7233:7233
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    <<: *admin-tools
    command: [sh, /set-up-temporal.sh, namespace]
    depends_on: [temporal]

  temporal-admin-tools:
    <<: *admin-tools
    restart: unless-stopped
    depends_on: [temporal]

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080
    depends_on: [temporal]

  worker:
    build: .
    restart: unless-stopped
    network_mode: host
    command: [--bind-address=127.0.0.1, --health-port=8081, --monitoring-port=8081]
    user: ${MPIFLOW_UID:-1000} # One that may read the kubeconfig.
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    environment:
      KUBECONFIG: /etc/mpiflow/kubeconfig
      TEMPORAL_ADDRESS: 127.0.0.1:7233
    volumes:
      - type: bind
        source: ${MPIFLOW_KUBECONFIG:-./kubeconfig}
        target: /etc/mpiflow/kubeconfig
        read_only: true
        bind: { create_host_path: false }
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./deploy/compose/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./deploy/helm/mpiflow/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true" # As a viewer.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/mpiflow.json
    volumes:
      - ./deploy/compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/mpiflow.yaml:ro
      - ./deploy/helm/mpiflow/files/dashboard.json:/etc/grafana/mpiflow.json:ro

volumes:
  postgresql:
  prometheus:
