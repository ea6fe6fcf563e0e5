groups:
  - name: mpiflow
    rules:
      - alert: MPIFlowNoLeader
        expr: absent(mpi_operator_is_leader{job="mpiflow"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No mpiflow replica is leading
          description: Running jobs carry on, but none starts, recovers or finishes. Read the operator's log.

      - alert: MPIFlowTemporalUnreachable
        # Only the leader checks, and a replica that has lost the Lease keeps its last answer.
        expr: mpiflow_temporal_up{job="mpiflow"} == 0 and mpi_operator_is_leader{job="mpiflow"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: mpiflow cannot reach Temporal
          description: Running jobs carry on, but none starts, recovers or finishes until Temporal answers.

      - alert: MPIFlowCannotWatch
        # Any replica may run a job's next step, so a standby counts too.
        expr: min by (job, resource) (mpiflow_watch_up{job="mpiflow"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: mpiflow cannot watch {{ $labels.resource }}
          description: Running jobs carry on, but others may not start, recover or finish. /readyz and the operator's log say why.

      - alert: MPIFlowJobsStuck
        # On a busy cluster some job is always starting or queueing, so those reasons are left out.
        expr: |
          max by (job, reason) (mpiflow_jobs_waiting{
            job="mpiflow",
            reason!~"WorkersStarting|LauncherStarting|BackOff|QuotaExceeded|Unschedulable|GangUnschedulable"
          }) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: MPIJobs have been waiting on {{ $labels.reason }} for 30 minutes
          description: kubectl get mpijobs --all-namespaces --output wide says which, and why.

      - alert: MPIFlowJobsRequeuedOften
        expr: sum by (job, reason) (increase(mpiflow_attempts_total{job="mpiflow", outcome="Disrupted"}[1h])) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: MPIJobs were requeued more than 10 times in an hour for {{ $labels.reason }}
          description: Each job's status.attempts names the pods that it lost. Look for a bad node or for preemption.
