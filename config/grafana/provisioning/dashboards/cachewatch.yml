apiVersion: 1

providers:
  - name: cachewatch
    type: file
    options:
      path: /etc/grafana/dashboards
