rule_files: [../../deploy/helm/mpiflow/files/alerts.yaml]
tests:
  - name: a busy cluster, and a standby that once missed Temporal
    interval: 1m
    input_series:
      - { series: 'mpi_operator_is_leader{job="mpiflow", instance="a"}', values: 1x60 }
      - { series: 'mpi_operator_is_leader{job="mpiflow", instance="b"}', values: 0x60 }
      - { series: 'mpiflow_temporal_up{job="mpiflow", instance="a"}', values: 1x60 }
      - { series: 'mpiflow_temporal_up{job="mpiflow", instance="b"}', values: 0x60 }
      - { series: 'mpiflow_jobs_waiting{job="mpiflow", reason="QuotaExceeded"}', values: 9x60 }
      - { series: 'mpiflow_watch_up{job="mpiflow", resource="pods"}', values: 1x60 }
      - { series: 'mpiflow_attempts_total{job="mpiflow", outcome="Succeeded"}', values: 0+9x60 }
      - { series: 'mpiflow_attempts_total{job="mpiflow", outcome="Disrupted"}', values: 0x30 3x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 1h, exp_samples: [] }

  - name: only another install has a leader
    interval: 1m
    input_series:
      - { series: 'mpi_operator_is_leader{job="mpiflow"}', values: 0x60 }
      - { series: 'mpi_operator_is_leader{job="mpi-operator"}', values: 1x60 }
    promql_expr_test:
      - expr: &firing count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="MPIFlowNoLeader"}', value: 1 }

  - name: Temporal is down, an image is missing and a node keeps dying
    interval: 1m
    input_series:
      - { series: 'mpi_operator_is_leader{job="mpiflow"}', values: 1x60 }
      - { series: 'mpiflow_temporal_up{job="mpiflow"}', values: 0x60 }
      - { series: 'mpiflow_jobs_waiting{job="mpiflow", reason="ImagePullBackOff"}', values: 1x60 }
      - { series: 'mpiflow_attempts_total{job="mpiflow", outcome="Disrupted", reason="NodeLost"}', values: 0+1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="MPIFlowTemporalUnreachable"}', value: 1 }
          - { labels: '{alertname="MPIFlowJobsStuck", reason="ImagePullBackOff"}', value: 1 }
          - { labels: '{alertname="MPIFlowJobsRequeuedOften", reason="NodeLost"}', value: 1 }

  - name: a standby cannot watch jobs
    interval: 1m
    input_series:
      - { series: 'mpi_operator_is_leader{job="mpiflow", instance="a"}', values: 1x10 }
      - { series: 'mpiflow_watch_up{job="mpiflow", instance="a", resource="mpijobs.kubeflow.org"}', values: 1x10 }
      - { series: 'mpiflow_watch_up{job="mpiflow", instance="b", resource="mpijobs.kubeflow.org"}', values: 0x10 }
      - { series: 'mpiflow_watch_up{job="mpiflow", instance="b", resource="pods"}', values: 1x10 }
    promql_expr_test:
      - expr: count by (alertname, resource) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="MPIFlowCannotWatch", resource="mpijobs.kubeflow.org"}', value: 1 }
