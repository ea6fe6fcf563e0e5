# Fits a line by least squares. Each rank sums its share of the points, and the launcher combines the sums.
# It is written in bash so that it runs in the pi example's image.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  generateName: fit-
spec:
  sshAuthMountPath: /home/mpiuser/.ssh
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 2
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          securityContext:
            runAsUser: 1000
          containers:
            - name: launcher
              image: mpioperator/mpi-pi:openmpi
              env: []  # The pipeline adds POINTS, as "x,y x,y ...".
              command:
                - bash
                - -euc
                - |
                  mpirun -n 2 -x POINTS bash -c '
                    for point in $POINTS; do
                      (( seen++ % OMPI_COMM_WORLD_SIZE == OMPI_COMM_WORLD_RANK )) || continue
                      x=${point%,*} y=${point#*,}
                      (( n += 1, sx += x, sy += y, sxx += x * x, sxy += x * y ))
                    done
                    echo $HOSTNAME $n $sx $sy $sxx $sxy' >/tmp/sums

                  n=0 sx=0 sy=0 sxx=0 sxy=0
                  while read -r host a b c d e; do
                    echo "$host summed $a points"
                    : $(( n += a, sx += b, sy += c, sxx += d, sxy += e ))
                  done </tmp/sums

                  # bash has only integers, so these are in thousandths.
                  slope=$(( 1000 * (n * sxy - sx * sy) / (n * sxx - sx * sx) ))
                  intercept=$(( (1000 * sy - slope * sx) / n ))
                  echo "{\"slope\": ${slope}e-3, \"intercept\": ${intercept}e-3}"
    Worker:
      replicas: 2
      template:
        spec:
          securityContext:
            runAsUser: 1000
          containers:
            - name: worker
              image: mpioperator/mpi-pi:openmpi
              command: [/usr/sbin/sshd, -De, -f, /home/mpiuser/.sshd_config]
