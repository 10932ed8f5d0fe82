# For 'promtool test rules'. In each case one series is well, and one is not.
rule_files: [../../etc/prometheus-rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="mcp-relay",instance="a"}'
        values: 1 0x5
      - series: 'up{job="other",instance="b"}'
        values: 0x6
    alert_rule_test:
      - {alertname: McpRelayDown, eval_time: 2m}
      - alertname: McpRelayDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: mcp-relay, instance: a}
            exp_annotations:
              summary: "a gives no metrics"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_pool_up{pool="a"}'
        values: 1 0x5
      - series: 'mcp_relay_pool_up{pool="b"}'
        values: 1 1 0 1x3
    alert_rule_test:
      - {alertname: McpRelayPoolDown, eval_time: 2m}
      - alertname: McpRelayPoolDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, pool: a}
            exp_annotations:
              summary: "Pool a serves nothing; see 'mcp-relay status'"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_server_healthy{server="a"}'
        values: 1 0x4 1
      - series: 'mcp_relay_server_healthy{server="b"}'
        values: 1 0 0 1x4
    alert_rule_test:
      - {alertname: McpRelayServerFailing, eval_time: 3m}
      - {alertname: McpRelayServerFailing, eval_time: 6m}
      - alertname: McpRelayServerFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, server: a}
            exp_annotations:
              summary: "Server a is failing; see 'mcp-relay status'"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_pool_entries_refused{pool="a"}'
        values: 0 1
      - series: 'mcp_relay_pool_entries_refused{pool="b"}'
        values: 0 0
    alert_rule_test:
      - {alertname: McpRelayEntryRefused, eval_time: 0m}
      - alertname: McpRelayEntryRefused
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, pool: a}
            exp_annotations:
              summary: "Pool a leaves an entry out; see 'mcp-relay check'"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_calls_total{server="a"}'
        values: 0+10x30
      - series: 'mcp_relay_calls_total{server="b"}'
        values: 0+10x30
      - series: 'mcp_relay_errors_total{server="a",cause="timeout"}'
        values: 0+2x30
      - series: 'mcp_relay_errors_total{server="b",cause="tool_error"}'
        values: 0+9x30
    alert_rule_test:
      - {alertname: McpRelayCallsFailing, eval_time: 10m}
      - alertname: McpRelayCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations:
              summary: "Over a tenth of the calls to a get no answer from it"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_evictions_total{server="a"}'
        values: 0+5x30
      - series: 'mcp_relay_evictions_total{server="b"}'
        values: 0 3x29
    alert_rule_test:
      - {alertname: McpRelayProcessesEvicted, eval_time: 10m}
      - alertname: McpRelayProcessesEvicted
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations:
              summary: "Processes of a are stopped for room; raise maxProcesses"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_tools_withheld{server="a"}'
        values: 0 2
      - series: 'mcp_relay_tools_withheld{server="b"}'
        values: 0 0
    alert_rule_test:
      - {alertname: McpRelayToolsWithheld, eval_time: 0m}
      - alertname: McpRelayToolsWithheld
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations:
              summary: "Tools of a wait for approval; see 'mcp-relay tools'"
  - interval: 1m
    input_series:
      - series: 'mcp_relay_spans_dropped_total{instance="a"}'
        values: 0 0 7x20
      - series: 'mcp_relay_spans_dropped_total{instance="b"}'
        values: 5x22
    alert_rule_test:
      - {alertname: McpRelayRecordsLost, eval_time: 1m}
      - {alertname: McpRelayRecordsLost, eval_time: 20m}
      - alertname: McpRelayRecordsLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a loses usage, recorded calls or spans"
