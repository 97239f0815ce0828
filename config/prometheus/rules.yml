# Written by `make generate` from config/generate/.
groups:
- name: cachewatch
  rules:
  - record: app_model:cachewatch_warnings:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_cache_warnings_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_warnings_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_cache_warnings_total offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_cache_warnings_total offset 900s
          or (min_over_time(cachewatch_cache_warnings_total[900s]) and count_over_time(cachewatch_cache_warnings_total[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_cache_warnings_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_cache_warnings_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_zero_reads:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_cache_zero_reads_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_zero_reads_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_cache_zero_reads_total offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_cache_zero_reads_total offset 900s
          or (min_over_time(cachewatch_cache_zero_reads_total[900s]) and count_over_time(cachewatch_cache_zero_reads_total[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_cache_zero_reads_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_cache_zero_reads_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_hits:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_rounds_total{verdict="hit"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_rounds_total{verdict="hit"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_rounds_total{verdict="hit"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_rounds_total{verdict="hit"} offset 900s
          or (min_over_time(cachewatch_rounds_total{verdict="hit"}[900s]) and count_over_time(cachewatch_rounds_total{verdict="hit"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_rounds_total{verdict="hit"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_rounds_total{verdict="hit"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_input_tokens:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_input_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_input_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_input_tokens_total offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_input_tokens_total offset 900s
          or (min_over_time(cachewatch_input_tokens_total[900s]) and count_over_time(cachewatch_input_tokens_total[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_input_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_input_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_read_tokens:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_input_tokens_total{state="read"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_input_tokens_total{state="read"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_input_tokens_total{state="read"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_input_tokens_total{state="read"} offset 900s
          or (min_over_time(cachewatch_input_tokens_total{state="read"}[900s]) and count_over_time(cachewatch_input_tokens_total{state="read"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_input_tokens_total{state="read"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_input_tokens_total{state="read"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_lost_tokens:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_cache_lost_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_lost_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_cache_lost_tokens_total offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_cache_lost_tokens_total offset 900s
          or (min_over_time(cachewatch_cache_lost_tokens_total[900s]) and count_over_time(cachewatch_cache_lost_tokens_total[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_cache_lost_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_cache_lost_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_accepted_tokens:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_cache_accepted_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_accepted_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_cache_accepted_tokens_total offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_cache_accepted_tokens_total offset 900s
          or (min_over_time(cachewatch_cache_accepted_tokens_total[900s]) and count_over_time(cachewatch_cache_accepted_tokens_total[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_cache_accepted_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_cache_accepted_tokens_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model_cause_kind:cachewatch_volatile_misses:growth15m
    expr: |-
      sum by (app, model, cause, kind) (
        sum without (started) (
          cachewatch_cache_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_cache_misses_total{kind=~"counter|id|timestamp"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_cache_misses_total{kind=~"counter|id|timestamp"} offset 900s
          or (min_over_time(cachewatch_cache_misses_total{kind=~"counter|id|timestamp"}[900s]) and count_over_time(cachewatch_cache_misses_total{kind=~"counter|id|timestamp"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_cache_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_cache_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model_cause_kind:cachewatch_unaccepted_volatile_misses:growth15m
    expr: |-
      sum by (app, model, cause, kind) (
        sum without (started) (
          cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"} offset 900s
          or (min_over_time(cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"}[900s]) and count_over_time(cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_cache_unaccepted_misses_total{kind=~"counter|id|timestamp"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app:cachewatch_reopened_findings:growth15m
    expr: |-
      sum by (app) (
        sum without (started) (
          cachewatch_finding_changes_total{change="reopened"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_finding_changes_total{change="reopened"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_finding_changes_total{change="reopened"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_finding_changes_total{change="reopened"} offset 900s
          or (min_over_time(cachewatch_finding_changes_total{change="reopened"}[900s]) and count_over_time(cachewatch_finding_changes_total{change="reopened"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_finding_changes_total{change="reopened"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_finding_changes_total{change="reopened"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: app_model:cachewatch_lost_usd:growth60m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_cache_lost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_lost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
          or cachewatch_cache_lost_usd_total offset 3600s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 3600s)
          or -(cachewatch_cache_lost_usd_total offset 3600s
          or (min_over_time(cachewatch_cache_lost_usd_total[3600s]) and count_over_time(cachewatch_cache_lost_usd_total[3600s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[3600s]) and on (job, instance) cachewatch_start_time_seconds < time() - 3600)
          or sum without (started) (min_over_time((cachewatch_cache_lost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and count_over_time((cachewatch_cache_lost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) < time() - 3600
            unless on (job, instance) cachewatch_start_time_seconds offset 3600s))
        )
      )
  - record: app_model:cachewatch_accepted_usd:growth60m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_cache_accepted_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_cache_accepted_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
          or cachewatch_cache_accepted_usd_total offset 3600s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 3600s)
          or -(cachewatch_cache_accepted_usd_total offset 3600s
          or (min_over_time(cachewatch_cache_accepted_usd_total[3600s]) and count_over_time(cachewatch_cache_accepted_usd_total[3600s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[3600s]) and on (job, instance) cachewatch_start_time_seconds < time() - 3600)
          or sum without (started) (min_over_time((cachewatch_cache_accepted_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and count_over_time((cachewatch_cache_accepted_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) < time() - 3600
            unless on (job, instance) cachewatch_start_time_seconds offset 3600s))
        )
      )
  - record: app_model:cachewatch_ballast_usd:growth60m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_ballast_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_ballast_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
          or cachewatch_ballast_usd_total offset 3600s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 3600s)
          or -(cachewatch_ballast_usd_total offset 3600s
          or (min_over_time(cachewatch_ballast_usd_total[3600s]) and count_over_time(cachewatch_ballast_usd_total[3600s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[3600s]) and on (job, instance) cachewatch_start_time_seconds < time() - 3600)
          or sum without (started) (min_over_time((cachewatch_ballast_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and count_over_time((cachewatch_ballast_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) < time() - 3600
            unless on (job, instance) cachewatch_start_time_seconds offset 3600s))
        )
      )
  - record: app_model:cachewatch_excused_ballast_usd:growth60m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_ballast_excused_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_ballast_excused_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
          or cachewatch_ballast_excused_usd_total offset 3600s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 3600s)
          or -(cachewatch_ballast_excused_usd_total offset 3600s
          or (min_over_time(cachewatch_ballast_excused_usd_total[3600s]) and count_over_time(cachewatch_ballast_excused_usd_total[3600s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[3600s]) and on (job, instance) cachewatch_start_time_seconds < time() - 3600)
          or sum without (started) (min_over_time((cachewatch_ballast_excused_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and count_over_time((cachewatch_ballast_excused_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) < time() - 3600
            unless on (job, instance) cachewatch_start_time_seconds offset 3600s))
        )
      )
  - record: app_model:cachewatch_input_usd:growth60m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_input_cost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_input_cost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
          or cachewatch_input_cost_usd_total offset 3600s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 3600s)
          or -(cachewatch_input_cost_usd_total offset 3600s
          or (min_over_time(cachewatch_input_cost_usd_total[3600s]) and count_over_time(cachewatch_input_cost_usd_total[3600s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[3600s]) and on (job, instance) cachewatch_start_time_seconds < time() - 3600)
          or sum without (started) (min_over_time((cachewatch_input_cost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and count_over_time((cachewatch_input_cost_usd_total * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[3600s:]) < time() - 3600
            unless on (job, instance) cachewatch_start_time_seconds offset 3600s))
        )
      )
  - record: app_model:cachewatch_full_rounds:growth15m
    expr: |-
      sum by (app, model) (
        sum without (started) (
          cachewatch_window_rounds_total{state="full"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_window_rounds_total{state="full"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_window_rounds_total{state="full"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_window_rounds_total{state="full"} offset 900s
          or (min_over_time(cachewatch_window_rounds_total{state="full"}[900s]) and count_over_time(cachewatch_window_rounds_total{state="full"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_window_rounds_total{state="full"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_window_rounds_total{state="full"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - record: instance_result:cachewatch_audits:growth15m
    expr: |-
      sum by (instance, result) (
        sum without (started) (
          cachewatch_audits_total{result!="ignored"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds)
          or max_over_time((cachewatch_audits_total{result!="ignored"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
          or cachewatch_audits_total{result!="ignored"} offset 900s * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds offset 900s)
          or -(cachewatch_audits_total{result!="ignored"} offset 900s
          or (min_over_time(cachewatch_audits_total{result!="ignored"}[900s]) and count_over_time(cachewatch_audits_total{result!="ignored"}[900s]) == on (job, instance) group_left () count_over_time(cachewatch_start_time_seconds[900s]) and on (job, instance) cachewatch_start_time_seconds < time() - 900)
          or sum without (started) (min_over_time((cachewatch_audits_total{result!="ignored"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and count_over_time((cachewatch_audits_total{result!="ignored"} * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) == on (job, instance, started) group_left () count_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:])
            and on (job, instance, started) max_over_time((cachewatch_start_time_seconds * on (job, instance) group_left (started) count_values by (job, instance) ("started", cachewatch_start_time_seconds))[900s:]) < time() - 900
            unless on (job, instance) cachewatch_start_time_seconds offset 900s))
        )
      )
  - alert: CachewatchCacheReadsZero
    expr: |-
      app_model:cachewatch_warnings:growth15m > 0
      or (app_model:cachewatch_zero_reads:growth15m >= 3 unless app_model:cachewatch_hits:growth15m > 0)
    for: 0m
    labels:
      severity: critical
    annotations:
      summary: Cache reads stay zero for {{ $labels.app }} on {{ $labels.model }}.
      docs: docs/alerts.md#cachewatchcachereadszero
  - alert: CachewatchCacheShareDropped
    expr: |-
      (app_model:cachewatch_read_tokens:growth15m + app_model:cachewatch_accepted_tokens:growth15m
        or app_model:cachewatch_read_tokens:growth15m) / app_model:cachewatch_input_tokens:growth15m
      < (sum_over_time(app_model:cachewatch_read_tokens:growth15m[1d] offset 15m) + sum_over_time(app_model:cachewatch_accepted_tokens:growth15m[1d] offset 15m)
        or sum_over_time(app_model:cachewatch_read_tokens:growth15m[1d] offset 15m)) / sum_over_time(app_model:cachewatch_input_tokens:growth15m[1d] offset 15m) - 0.2
      and (app_model:cachewatch_lost_tokens:growth15m - app_model:cachewatch_accepted_tokens:growth15m
        or app_model:cachewatch_lost_tokens:growth15m) / app_model:cachewatch_input_tokens:growth15m >= 0.1
      and app_model:cachewatch_input_tokens:growth15m >= 100000
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The share of input read from cache has dropped for {{ $labels.app }} on {{ $labels.model }}.
      docs: docs/alerts.md#cachewatchcachesharedropped
  - alert: CachewatchVolatilePrefix
    expr: |-
      (app_model_cause_kind:cachewatch_unaccepted_volatile_misses:growth15m
        or app_model_cause_kind:cachewatch_volatile_misses:growth15m) >= 3
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: A changing {{ $labels.kind }} keeps breaking the cached prefix of {{ $labels.app }} on {{ $labels.model }}.
      docs: docs/alerts.md#cachewatchvolatileprefix
  - alert: CachewatchFindingReopened
    expr: app:cachewatch_reopened_findings:growth15m > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: A finding of {{ $labels.app }} that was fixed is back.
      docs: docs/alerts.md#cachewatchfindingreopened
  - alert: CachewatchDollarsLost
    expr: |-
      (app_model:cachewatch_lost_usd:growth60m - app_model:cachewatch_accepted_usd:growth60m
        or app_model:cachewatch_lost_usd:growth60m) > 5
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: Cache misses cost {{ $labels.app }} on {{ $labels.model }} ${{ printf "%.2f" $value }} in the last hour.
      docs: docs/alerts.md#cachewatchdollarslost
  - alert: CachewatchBallastHigh
    expr: |-
      (app_model:cachewatch_ballast_usd:growth60m - app_model:cachewatch_excused_ballast_usd:growth60m
        or app_model:cachewatch_ballast_usd:growth60m)
      / (app_model:cachewatch_input_usd:growth60m - app_model:cachewatch_accepted_usd:growth60m
        or app_model:cachewatch_input_usd:growth60m) > 0.3
      and (app_model:cachewatch_ballast_usd:growth60m - app_model:cachewatch_excused_ballast_usd:growth60m
        or app_model:cachewatch_ballast_usd:growth60m) > 2
    for: 15m
    labels:
      severity: info
    annotations:
      summary: Much of the input cost of {{ $labels.app }} on {{ $labels.model }} is probably ballast.
      docs: docs/alerts.md#cachewatchballasthigh
  - alert: CachewatchWindowNearlyFull
    expr: app_model:cachewatch_full_rounds:growth15m >= 3
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The context window is nearly full for {{ $labels.app }} on {{ $labels.model }}.
      docs: docs/alerts.md#cachewatchwindownearlyfull
  - alert: CachewatchAuditsLost
    expr: |-
      instance_result:cachewatch_audits:growth15m{result!="ok"}
        / on (instance) group_left () sum by (instance) (instance_result:cachewatch_audits:growth15m) > 0.01
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} relays requests that it does not audit ({{ $labels.result }}).'
      docs: docs/alerts.md#cachewatchauditslost
  - alert: CachewatchProxyDown
    expr: up{job="cachewatch"} == 0 or absent(up{job="cachewatch"})
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Prometheus cannot reach {{ or $labels.instance "any cachewatch proxy" }}.
      docs: docs/alerts.md#cachewatchproxydown
