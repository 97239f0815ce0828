global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # CachewatchProxyDown looks for this job name.
  - job_name: cachewatch
    static_configs:
      # List the admin listener of every replica, not the load balancer.
      - targets: [proxy:8789]
    # The replicas of the compose profile `fleet`. Without that profile, these names give no target.
    dns_sd_configs:
      - names: [cachewatch-1, cachewatch-2]
        type: A
        port: 8789
