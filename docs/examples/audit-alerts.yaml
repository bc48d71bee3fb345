groups:
  - name: placement-audit
    rules:
      - alert: WorkloadAtRisk
        expr: placement_audit_workload_finding{state="new", code=~"not-coming-back|not-evictable"} > 0
        # Longer than one run, so that a rollout under way does not fire it.
        for: 90m
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.workload }}: {{ $labels.code }}"
          description: "Run: kubectl placement audit -n {{ $labels.namespace }}"
      - alert: PlacementAuditStopped
        expr: time() - placement_audit_timestamp_seconds > 3 * 3600 or absent(placement_audit_timestamp_seconds)
        for: 90m
        annotations:
          summary: No audit has finished for three hours.
