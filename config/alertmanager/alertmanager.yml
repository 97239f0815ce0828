route:
  # Alerts show on Alertmanager's page and go nowhere else until this names one of the receivers below.
  receiver: nobody
  group_by: [alertname, app, model]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h

inhibit_rules:
  # No reads at all already says that their share has dropped.
  - source_matchers: [alertname = CachewatchCacheReadsZero]
    target_matchers: [alertname = CachewatchCacheShareDropped]
    equal: [app, model]

receivers:
  - name: nobody

  - name: webhook
    webhook_configs:
      - url: https://alerts.example.com/cachewatch

  - name: slack
    slack_configs:
      # Put the incoming webhook's URL in config/alertmanager/slack_url, which git ignores.
      - api_url_file: /etc/alertmanager/slack_url
        send_resolved: true
        # Clients choose app and model names, so those appear only in the text, escaped and unformatted.
        title: "{{ .CommonLabels.alertname }} ({{ .Status }})"
        fallback: "{{ .CommonLabels.alertname }} ({{ .Status }})"
        mrkdwn_in: [pretext]
        text: |-
          {{ range .Alerts -}}
          {{ .Annotations.summary | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ end }}See {{ .CommonAnnotations.docs }}
