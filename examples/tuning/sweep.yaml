# Finds the lowest point of (x - 3)² + (z + 1)². With `mpiflow dev` running:
#   mpiflow sweep submit -f examples/tuning/sweep.yaml --watch
apiVersion: mpiflow.io/v1alpha1
kind: MPISweep
metadata:
  name: bowl
spec:
  trial:
    image: mpiflow.local/pi:openmpi4
    cpuNum: 100m
    memorySize: 64Mi
    command: |
      x=$MPIFLOW_PARAM_X z=$MPIFLOW_PARAM_Z
      echo "loss=$(((x - 3) * (x - 3) + (z + 1) * (z + 1)))"
  searchSpace:
    x: {type: int, min: 1, max: 5, step: 2}
    z: {type: choice, values: [-1, 2]}
  objective: {metric: loss, direction: minimize}
  algorithm: grid
  parallelTrials: 3
