# Two ranks count, and go on from where they were if a pod is evicted. With `mpiflow dev` running:
#   mpiflow trial run -f examples/tuning/trial.yaml --param steps=30 -o json
name: count
image: mpiflow.local/pi:openmpi4
workers: 2
cpuNum: 100m
memorySize: 64Mi
adaptive: true
metrics: [first_step, last_step]
command: |
  saved=${MPIFLOW_CHECKPOINT_DIR:-/tmp}/step
  first=$(cat "$saved" 2>/dev/null || echo 0)
  step=$first
  if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then
    trap 'echo "$step" >"$saved.new" && mv "$saved.new" "$saved"; exit 1' TERM
  fi
  while [ "$step" -lt "${MPIFLOW_PARAM_STEPS:-30}" ]; do
    sleep 1 && step=$((step + 1))
  done
  echo "first_step=$first last_step=$step"
