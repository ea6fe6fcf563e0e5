# Written by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mpijobs.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: MPIJob
    listKind: MPIJobList
    plural: mpijobs
    singular: mpijob
  versions:
  - name: v2beta1
    schema:
      openAPIV3Schema:
        type: object
        description: 'An MPI job: a launcher that runs mpirun, and the workers that
          it reaches by ssh.'
        required:
        - spec
        properties:
          spec:
            properties:
              mpiReplicaSpecs:
                description: 'The pods: a Launcher and, optionally, Worker.'
                type: object
                additionalProperties:
                  properties:
                    replicas:
                      maximum: 10000
                      minimum: 0
                      type: integer
                      description: 'How many pods: 1 launcher, and by default no workers.'
                    restartPolicy:
                      enum:
                      - OnFailure
                      - Never
                      - ExitCode
                      - Always
                      type: string
                      description: For the launcher, which failures are retried (default
                        OnFailure). For workers, whether the kubelet restarts them
                        in place (default Never).
                    template:
                      description: A pod template. Its first container is the main
                        one.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        spec:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            containers:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                  type: object
                x-kubernetes-validations:
                - rule: '''Launcher'' in self || oldSelf.hasValue() && !(''Launcher''
                    in oldSelf.value())'
                  message: a Launcher is required
                  optionalOldSelf: true
                - rule: self[?'Launcher'].?replicas.orValue(1) == 1 || oldSelf.hasValue()
                    && !(oldSelf.value()[?'Launcher'].?replicas.orValue(1) == 1)
                  message: Launcher.replicas must be 1
                  optionalOldSelf: true
                - rule: self[?'Launcher'].?restartPolicy.orValue('') != 'Always' ||
                    oldSelf.hasValue() && !(oldSelf.value()[?'Launcher'].?restartPolicy.orValue('')
                    != 'Always')
                  message: Launcher.restartPolicy must be OnFailure, Never or ExitCode
                  optionalOldSelf: true
                - rule: '!(''Launcher'' in self) || size(self[''Launcher''].?template.?spec.?containers.orValue([]))
                    > 0 || oldSelf.hasValue() && !(!(''Launcher'' in oldSelf.value())
                    || size(oldSelf.value()[''Launcher''].?template.?spec.?containers.orValue([]))
                    > 0)'
                  message: Launcher.template.spec.containers must have a container
                  optionalOldSelf: true
                - rule: self[?'Worker'].?replicas.orValue(0) == 0 || size(self['Worker'].?template.?spec.?containers.orValue([]))
                    > 0 || oldSelf.hasValue() && !(oldSelf.value()[?'Worker'].?replicas.orValue(0)
                    == 0 || size(oldSelf.value()['Worker'].?template.?spec.?containers.orValue([]))
                    > 0)
                  message: Worker.template.spec.containers must have a container
                  optionalOldSelf: true
              slotsPerWorker:
                description: The slots that the hostfile gives each worker.
                maximum: 2147483647
                minimum: 0
                type: integer
                default: 1
              mpiImplementation:
                description: Decides the hostfile's format and the launcher's environment.
                enum:
                - OpenMPI
                - Intel
                - MPICH
                type: string
                default: OpenMPI
              sshAuthMountPath:
                description: Where the SSH keys are mounted.
                type: string
                default: /root/.ssh
              runLauncherAsWorker:
                type: boolean
                description: Run ranks on the launcher too.
              launcherCreationPolicy:
                enum:
                - AtStartup
                - WaitForWorkersReady
                type: string
                description: When the launcher is created. Unset, mpirun starts once
                  workers can be reached.
              serviceName:
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
                description: The headless Service, and so the pods' subdomain. Defaults
                  to the job's name.
              runPolicy:
                properties:
                  cleanPodPolicy:
                    enum:
                    - None
                    - Running
                    - All
                    type: string
                    description: Which workers are deleted when the job ends. Unset,
                      they stay, except after a deadline and in a Kueue or Volcano
                      queue.
                  backoffLimit:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: How many of the job's own failures are retried; disruptions
                      are free. Defaults to 6, or 0 if the launcher's restartPolicy
                      is Never.
                  disruptionLimit:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: How many short attempts in a row may be disrupted
                      before the job fails. Defaults to 20.
                  restartOnWorkerLoss:
                    type: boolean
                    description: Whether to stop the launcher as soon as a worker
                      is lost. Unset, plain mpirun is stopped, an elastic launcher
                      is left alone, and a script is left alone while it logs.
                  activeDeadlineSeconds:
                    minimum: 0
                    type: integer
                    description: Fail the job this long after startTime, which a resume
                      resets.
                  startupTimeoutSeconds:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    description: Free the pods of an attempt that is not running by
                      then, and try again later.
                  stallTimeoutSeconds:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    description: Fail an attempt whose launcher has logged nothing
                      for this long.
                  ttlSecondsAfterFinished:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: Remove what the job made this long after it ends.
                  suspend:
                    description: Stop the job's pods until this is false again.
                    type: boolean
                    default: false
                  managedBy:
                    type: string
                    description: The job is left alone unless this is unset or kubeflow.org/mpi-operator.
                  schedulingPolicy:
                    properties:
                      scheduler:
                        type: string
                        description: 'The gang scheduler: volcano, yunikorn, kai-scheduler,
                          none, or the name that scheduler-plugins runs under. Defaults
                          to the operator''s --gang-scheduling.'
                      minAvailable:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                        description: How many pods must be placed together. Defaults
                          to all of them.
                      queue:
                        type: string
                        description: The Volcano, YuniKorn or KAI queue.
                      minResources:
                        type: object
                        description: What the whole gang needs. Defaults to the sum
                          of its pods' requests.
                        additionalProperties:
                          pattern: ^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-int-or-string: true
                      priorityClass:
                        type: string
                        description: The gang's PriorityClass.
                      scheduleTimeoutSeconds:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                        description: How long the scheduler may hold room for part
                          of the gang.
                    type: object
                    description: Gang scheduling.
                type: object
                description: Retries, time limits and clean-up.
              checkpoint:
                properties:
                  storageClass:
                    type: string
                    description: Defaults to the cluster's default class.
                  storageSize:
                    description: The size to ask for.
                    pattern: ^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$
                    x-kubernetes-int-or-string: true
                    default: 1Gi
                  accessMode:
                    description: ReadWriteOnce serves only pods that are on one node.
                    enum:
                    - ReadWriteMany
                    - ReadWriteOnce
                    type: string
                    default: ReadWriteMany
                  mountPath:
                    description: Where every pod mounts it.
                    pattern: ^/
                    type: string
                    default: /mpiflow/checkpoint
                  workersOnly:
                    type: boolean
                    description: Keep it out of a launcher that runs no ranks.
                type: object
                description: A claim named after the job, mounted in every pod and
                  kept until the job is deleted.
              trial:
                properties:
                  experiment:
                    description: The experiment's id.
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                  id:
                    description: The trial's id within its experiment.
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                  parameters:
                    description: run.sh exports each as MPIFLOW_PARAM_<NAME>.
                    type: object
                    additionalProperties:
                      type: string
                  command:
                    type: string
                    description: The shell text that run.sh runs if given no program.
                  codeDir:
                    type: string
                    description: The folder that the ranks start in.
                  adaptive:
                    description: It may be resized, and then restarts from its checkpoint.
                    type: boolean
                    default: false
                  metrics:
                    description: The metrics to keep. No others are taken from the
                      log.
                    maxItems: 32
                    type: array
                    items:
                      maxLength: 63
                      pattern: ^[A-Za-z_][-A-Za-z0-9_./@]*$
                      type: string
                  objective:
                    type: string
                    description: The metric that a sweep ranks by. It is kept too.
                  optionalCheckpoint:
                    type: boolean
                    description: Make do with less if the default storage class cannot
                      share a volume.
                  logClaim:
                    type: string
                    description: A claim for TensorBoard logs, shared with other trials.
                required:
                - experiment
                - id
                type: object
                description: Makes the job a tuning trial, with parameters and metrics.
              cleanPodPolicy:
                enum:
                - None
                - Running
                - All
                type: string
                description: The 2021 spelling of runPolicy.cleanPodPolicy, which
                  wins.
              mainContainer:
                type: string
                description: Accepted from 2021 manifests; has no effect.
            type: object
            required:
            - mpiReplicaSpecs
            x-kubernetes-validations:
            - rule: (self.?runPolicy.?managedBy.orValue('kubeflow.org/mpi-operator')
                == 'kubeflow.org/mpi-operator') == (oldSelf.?runPolicy.?managedBy.orValue('kubeflow.org/mpi-operator')
                == 'kubeflow.org/mpi-operator')
              message: runPolicy.managedBy cannot be changed
            - rule: '!has(self.trial) || self.mpiReplicaSpecs[?''Worker''].?replicas.orValue(0)
                == oldSelf.mpiReplicaSpecs[?''Worker''].?replicas.orValue(0) || (self.trial.adaptive
                && self.mpiReplicaSpecs[?''Worker''].?replicas.orValue(0) > 0)'
              message: a trial keeps its size unless it is adaptive, and then keeps
                a worker
          status:
            properties:
              state:
                enum:
                - Invalid
                - Suspended
                - Starting
                - Running
                - Restarting
                - Succeeded
                - Failed
                type: string
              message:
                description: What the job waits for, or why it ended.
                type: string
              conditions:
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastUpdateTime:
                      format: date-time
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  type: object
              replicaStatuses:
                type: object
                additionalProperties:
                  properties:
                    active:
                      type: integer
                    succeeded:
                      type: integer
                    failed:
                      type: integer
                  type: object
              startTime:
                format: date-time
                type: string
              completionTime:
                format: date-time
                type: string
              observedGeneration:
                type: integer
              workers:
                description: How many of the wanted workers exist and are intact.
                type: integer
              readyWorkers:
                description: Ready and wanted workers, as in 3/4.
                type: string
              selector:
                description: Selects the workers, for the scale subresource.
                type: string
              attempt:
                description: The number of the latest attempt.
                type: integer
              attempts:
                description: The last 10 attempts.
                type: array
                items:
                  properties:
                    number:
                      type: integer
                    startTime:
                      format: date-time
                      type: string
                    pod:
                      type: string
                      description: The launcher, once it exists.
                    adopted:
                      description: mpi-operator launched it, as a batch Job.
                      type: boolean
                    launchTime:
                      format: date-time
                      type: string
                      description: When the launcher's main container started.
                    runningTime:
                      format: date-time
                      type: string
                      description: When launcher and workers were all up.
                    endTime:
                      format: date-time
                      type: string
                    outcome:
                      enum:
                      - Succeeded
                      - Failed
                      - Disrupted
                      - Stopped
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    exitCode:
                      type: integer
                    workers:
                      description: How many workers the launcher was started with.
                      type: integer
                    workerLoss:
                      description: The last worker lost under this launcher.
                      properties:
                        reason:
                          type: string
                        message:
                          type: string
                        time:
                          format: date-time
                          type: string
                        pod:
                          type: string
                        podUid:
                          type: string
                        exitCode:
                          type: integer
                        graceSeconds:
                          description: How long a pod that was told to stop may take.
                          type: integer
                        own:
                          description: The job's own fault, as opposed to the cluster's.
                          type: boolean
                      required: &id001
                      - reason
                      type: object
                    outlivedLoss:
                      description: The launcher ran on after that, or never needed
                        it.
                      type: boolean
                    silentAbort:
                      description: Open MPI 5 aborted under a script, and may have
                        exited 0.
                      type: boolean
                  required:
                  - number
                  - startTime
                  type: object
              nextAttemptTime:
                format: date-time
                type: string
              failures:
                description: Failures counted against backoffLimit.
                type: integer
              disruptions:
                description: Short attempts in a row counted against disruptionLimit.
                type: integer
              lastWorkerLoss:
                description: Why something ended, or why it waits.
                properties:
                  reason:
                    type: string
                  message:
                    type: string
                  time:
                    format: date-time
                    type: string
                  pod:
                    type: string
                  podUid:
                    type: string
                  exitCode:
                    type: integer
                  graceSeconds:
                    description: How long a pod that was told to stop may take.
                    type: integer
                  own:
                    description: The job's own fault, as opposed to the cluster's.
                    type: boolean
                required: *id001
                type: object
              lastWorkerCrash:
                description: Why something ended, or why it waits.
                properties:
                  reason:
                    type: string
                  message:
                    type: string
                  time:
                    format: date-time
                    type: string
                  pod:
                    type: string
                  podUid:
                    type: string
                  exitCode:
                    type: integer
                  graceSeconds:
                    description: How long a pod that was told to stop may take.
                    type: integer
                  own:
                    description: The job's own fault, as opposed to the cluster's.
                    type: boolean
                required: *id001
                type: object
              addressChangeTime:
                format: date-time
                type: string
                description: When a host name last lost its pod.
              workerGeneration:
                description: Workers of an earlier generation are replaced.
                type: integer
              fencedAttempt:
                description: The last attempt whose launcher was given up as lost.
                type: integer
              restartToken:
                description: The last restart request that was carried out.
                type: string
              releasesWorkers:
                description: With cleanPodPolicy unset, they go at the end.
                type: boolean
              observedAdmission:
                description: A digest of what Kueue last wrote into the templates.
                type: string
              trial:
                properties:
                  metrics:
                    description: The last value of each.
                    type: object
                    additionalProperties:
                      type: number
                  message:
                    description: Why metrics are missing.
                    type: string
                type: object
                description: What a trial that succeeded has reported.
            type: object
        x-kubernetes-validations:
        - rule: oldSelf.hasValue() || self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: metadata.name must start with a letter and hold only lower-case
            letters, digits and '-'
          optionalOldSelf: true
        - rule: 'oldSelf.hasValue() || size(self.metadata.name) + size(string((''Worker''
            in self.spec.mpiReplicaSpecs && has(self.spec.mpiReplicaSpecs[''Worker''].replicas)
            && self.spec.mpiReplicaSpecs[''Worker''].replicas > 0 ? self.spec.mpiReplicaSpecs[''Worker''].replicas
            - 1 : 0))) <= 55'
          message: 'metadata.name is too long: <name>-worker-<index> must fit 63 characters'
          optionalOldSelf: true
        - rule: 'oldSelf.?status.?state.orValue('''') != ''Running'' || (has(self.spec.serviceName)
            ? has(oldSelf.spec.serviceName) && self.spec.serviceName == oldSelf.spec.serviceName
            : !has(oldSelf.spec.serviceName))'
          message: spec.serviceName cannot be changed under a running launcher; suspend
            the job first
        - rule: self.?spec.?serviceName.hasValue() || self.?spec.?runPolicy.?disruptionLimit.hasValue()
            || self.?spec.?runPolicy.?restartOnWorkerLoss.hasValue() || self.?spec.?runPolicy.?startupTimeoutSeconds.hasValue()
            || self.?spec.?runPolicy.?stallTimeoutSeconds.hasValue() || self.?spec.?runPolicy.?schedulingPolicy.?scheduler.hasValue()
            || self.?spec.?checkpoint.hasValue() || self.?spec.?trial.hasValue() ||
            self.?spec.?cleanPodPolicy.hasValue() || self.?spec.?mainContainer.hasValue()
            || !(oldSelf.?spec.?serviceName.hasValue() || oldSelf.?spec.?runPolicy.?disruptionLimit.hasValue()
            || oldSelf.?spec.?runPolicy.?restartOnWorkerLoss.hasValue() || oldSelf.?spec.?runPolicy.?startupTimeoutSeconds.hasValue()
            || oldSelf.?spec.?runPolicy.?stallTimeoutSeconds.hasValue() || oldSelf.?spec.?runPolicy.?schedulingPolicy.?scheduler.hasValue()
            || oldSelf.?spec.?checkpoint.hasValue() || oldSelf.?spec.?trial.hasValue()
            || oldSelf.?spec.?cleanPodPolicy.hasValue()) || oldSelf.?status.?completionTime.hasValue()
            || !(self.spec.?runPolicy.?managedBy.orValue('kubeflow.org/mpi-operator')
            == 'kubeflow.org/mpi-operator')
          message: this update drops all of the job's mpiflow fields, such as spec.checkpoint,
            as a client built on mpi-operator's types does; send a patch instead.
            To remove the last of them on purpose, set spec.mainContainer, which has
            no effect, to any text in the same update
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.mpiReplicaSpecs.Worker.replicas
        statusReplicasPath: .status.workers
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Ready
      type: string
      jsonPath: .status.readyWorkers
    - name: Attempts
      type: integer
      jsonPath: .status.attempt
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mpisweeps.mpiflow.io
spec:
  group: mpiflow.io
  scope: Namespaced
  names:
    kind: MPISweep
    listKind: MPISweepList
    plural: mpisweeps
    singular: mpisweep
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        type: object
        description: A search for the best parameters, in which each trial is an MPIJob.
        required:
        - spec
        properties:
          spec:
            properties:
              trial:
                properties:
                  image:
                    type: string
                    description: Has mpirun, sshd and the program.
                  command:
                    description: 'What each rank runs: shell text, or a list of arguments.'
                    x-kubernetes-preserve-unknown-fields: true
                  metrics:
                    description: The metrics to keep. No others are taken from the
                      log.
                    maxItems: 32
                    type: array
                    items:
                      maxLength: 63
                      pattern: ^[A-Za-z_][-A-Za-z0-9_./@]*$
                      type: string
                  workers:
                    description: How many worker pods.
                    maximum: 10000
                    minimum: 1
                    type: integer
                  codeDir:
                    type: string
                    description: The folder that the ranks start in. Nothing is uploaded.
                  cpuNum:
                    description: Each worker's CPU request.
                    x-kubernetes-preserve-unknown-fields: true
                  memorySize:
                    description: Each worker's memory request.
                    x-kubernetes-preserve-unknown-fields: true
                  gpuNum:
                    description: Each worker's GPUs. It runs a rank for each.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  mpiImplementation:
                    description: The image's MPI.
                    enum:
                    - OpenMPI
                    - Intel
                    - MPICH
                    type: string
                  adaptive:
                    description: It may be resized while it runs.
                    type: boolean
                  imagePullSecrets:
                    type: array
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                  nfs:
                    properties:
                      server:
                        type: string
                      path:
                        pattern: ^/
                        type: string
                      containerMountPath:
                        pattern: ^/
                        type: string
                    required:
                    - server
                    - path
                    - containerMountPath
                    type: object
                    description: An NFS export to mount in every pod.
                  checkpoint:
                    properties:
                      storageClass:
                        type: string
                        description: Defaults to the cluster's default class.
                      storageSize:
                        description: The size to ask for.
                        pattern: ^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      accessMode:
                        description: ReadWriteOnce serves only pods that are on one
                          node.
                        enum:
                        - ReadWriteMany
                        - ReadWriteOnce
                        type: string
                      mountPath:
                        description: Where every pod mounts it.
                        pattern: ^/
                        type: string
                      workersOnly:
                        type: boolean
                        description: Keep it out of a launcher that runs no ranks.
                      enabled:
                        description: If false, the trial gets no claim.
                        type: boolean
                    type: object
                    description: Each trial's own claim.
                  template:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: A whole MPIJob, in place of image, workers and the
                      like.
                type: object
                description: What each trial runs.
              searchSpace:
                description: By parameter.
                maxProperties: 64
                minProperties: 1
                type: object
                additionalProperties:
                  properties:
                    type:
                      enum:
                      - float
                      - int
                      - choice
                      type: string
                    min:
                      type: number
                    max:
                      type: number
                    step:
                      type: number
                      description: Take only min, min + step and so on.
                    log:
                      description: Sample evenly on a logarithmic scale.
                      type: boolean
                    values:
                      description: For a choice.
                      maxItems: 1000
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  type: object
                  x-kubernetes-validations:
                  - rule: self.type == 'choice' || (has(self.min) && has(self.max))
                    message: min and max are required
                  - rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                    message: min is more than max
              objective:
                properties:
                  metric:
                    description: A metric's name.
                    maxLength: 63
                    pattern: ^[A-Za-z_][-A-Za-z0-9_./@]*$
                    type: string
                  direction:
                    enum:
                    - minimize
                    - maximize
                    type: string
                  goal:
                    type: number
                    description: End the sweep once a trial is this good.
                required:
                - metric
                - direction
                type: object
              algorithm:
                description: Optuna's sampler. Defaults to tpe.
                enum:
                - tpe
                - random
                - grid
                type: string
              seed:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: Makes the proposals repeatable.
              maxTrials:
                maximum: 2000
                minimum: 1
                type: integer
                description: How many trials. A grid defaults to all of its points.
              parallelTrials:
                description: How many at once. Defaults to 1.
                maximum: 200
                minimum: 1
                type: integer
              maxFailedTrials:
                description: The sweep fails when more trials than this do. Defaults
                  to 3.
                maximum: 2147483647
                minimum: 0
                type: integer
              tensorboard:
                properties:
                  storageClass:
                    type: string
                    description: Defaults to the cluster's default class.
                  storageSize:
                    description: The size to ask for.
                    pattern: ^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$
                    x-kubernetes-int-or-string: true
                  accessMode:
                    description: ReadWriteOnce serves only pods that are on one node.
                    enum:
                    - ReadWriteMany
                    - ReadWriteOnce
                    type: string
                type: object
                description: Run a TensorBoard on a volume that the trials share.
              stopped:
                description: Cancel the running trials and start no more.
                type: boolean
            required:
            - trial
            - searchSpace
            - objective
            type: object
            x-kubernetes-validations:
            - rule: 'has(self.searchSpace) ? has(oldSelf.searchSpace) && self.searchSpace
                == oldSelf.searchSpace : !has(oldSelf.searchSpace)'
              message: searchSpace cannot be changed; submit a new sweep
            - rule: 'has(self.objective.metric) ? has(oldSelf.objective.metric) &&
                self.objective.metric == oldSelf.objective.metric : !has(oldSelf.objective.metric)'
              message: objective.metric cannot be changed; submit a new sweep
            - rule: 'has(self.objective.direction) ? has(oldSelf.objective.direction)
                && self.objective.direction == oldSelf.objective.direction : !has(oldSelf.objective.direction)'
              message: objective.direction cannot be changed; submit a new sweep
            - rule: 'has(self.algorithm) ? has(oldSelf.algorithm) && self.algorithm
                == oldSelf.algorithm : !has(oldSelf.algorithm)'
              message: algorithm cannot be changed; submit a new sweep
            - rule: 'has(self.seed) ? has(oldSelf.seed) && self.seed == oldSelf.seed
                : !has(oldSelf.seed)'
              message: seed cannot be changed; submit a new sweep
          status:
            properties:
              state:
                enum:
                - Invalid
                - Running
                - Stopping
                - Succeeded
                - Failed
                - Stopped
                type: string
              message:
                description: What the sweep waits for, or why it ended.
                type: string
              observedGeneration:
                type: integer
              conditions:
                description: 'At the end: Finished, and the state.'
                type: array
                items:
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastUpdateTime:
                      format: date-time
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  type: object
              startTime:
                format: date-time
                type: string
              completionTime:
                format: date-time
                type: string
              progress:
                description: Ended and planned trials, as in 3/20.
                type: string
              best:
                properties:
                  name:
                    description: Its MPIJob, and its checkpoint claim.
                    type: string
                  state:
                    enum: &id001
                    - Proposed
                    - Pending
                    - Running
                    - Succeeded
                    - Failed
                    - Cancelled
                    type: string
                  parameters:
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                  value:
                    type: number
                    description: The objective's metric.
                  message:
                    description: What it waits for, or why it has no value.
                    type: string
                required: &id002
                - name
                - state
                - parameters
                type: object
                description: The best trial so far.
              trials:
                description: In the order in which they were proposed.
                type: array
                items:
                  properties:
                    name:
                      description: Its MPIJob, and its checkpoint claim.
                      type: string
                    state:
                      enum: *id001
                      type: string
                    parameters:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    value:
                      type: number
                      description: The objective's metric.
                    message:
                      description: What it waits for, or why it has no value.
                      type: string
                  required: *id002
                  type: object
              tensorboard:
                type: string
                description: The Deployment and its claim, once they are made.
              tensorboardDigest:
                type: string
                description: Of the settings that they last followed.
            type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Trials
      type: string
      jsonPath: .status.progress
    - name: Best
      type: number
      jsonPath: .status.best.value
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    served: true
    storage: true
