# Alerting rules for Prometheus. Name this file under rule_files, and call the job mcp-relay.
groups:
  - name: mcp-relay
    rules:
      - alert: McpRelayDown
        expr: up{job="mcp-relay"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics"
      - alert: McpRelayPoolDown
        expr: mcp_relay_pool_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} serves nothing; see 'mcp-relay status'"
      - alert: McpRelayServerFailing
        expr: mcp_relay_server_healthy == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Server {{ $labels.server }} is failing; see 'mcp-relay status'"
      - alert: McpRelayEntryRefused
        expr: mcp_relay_pool_entries_refused > 0
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} leaves an entry out; see 'mcp-relay check'"
      - alert: McpRelayCallsFailing
        # A tool's own error is an answer, and a refusal is the policy at work.
        expr: >
          sum without (cause)
            (rate(mcp_relay_errors_total{cause=~"timeout|bad_reply|start_failed|closed"}[10m]))
          > 0.1 * rate(mcp_relay_calls_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the calls to {{ $labels.server }} get no answer from it"
      - alert: McpRelayProcessesEvicted
        expr: increase(mcp_relay_evictions_total[10m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Processes of {{ $labels.server }} are stopped for room; raise maxProcesses"
      - alert: McpRelayToolsWithheld
        expr: mcp_relay_tools_withheld > 0
        labels: {severity: warning}
        annotations:
          summary: "Tools of {{ $labels.server }} wait for approval; see 'mcp-relay tools'"
      - alert: McpRelayRecordsLost
        expr: >
          increase(mcp_relay_calls_uncounted_total[10m]) > 0
          or increase(mcp_relay_calls_unrecorded_total[10m]) > 0
          or increase(mcp_relay_spans_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses usage, recorded calls or spans"
