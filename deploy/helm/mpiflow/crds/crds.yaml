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
                  type: object
                x-kubernetes-validations:
                - rule: '''Launcher'' in self'
                  message: a Launcher is required
                - rule: self[?'Launcher'].?replicas.orValue(1) == 1
                  message: Launcher.replicas must be 1
                - rule: self[?'Launcher'].?restartPolicy.orValue('') != 'Always'
                  message: Launcher.restartPolicy must be OnFailure, Never or ExitCode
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
                    description: Which workers are deleted when the job ends. Defaults
                      to None.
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
                    description: Restart the launcher as soon as a worker is lost.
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
                        own:
                          description: The job's own fault, as opposed to the cluster's.
                          type: boolean
                      required: &id001
                      - reason
                      type: object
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
