# Written by `make generate`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mpiflow
  namespace: mpiflow
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mpiflow
  namespace: mpiflow
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 8Gi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-cluster
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  resourceNames:
  - kube-system
  verbs:
  - get
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - mpi-operator
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-jobs
rules:
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs/status
  verbs:
  - patch
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps/status
  verbs:
  - patch
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs/finalizers
  verbs:
  - update
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps/finalizers
  verbs:
  - update
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
  - deletecollection
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  - services
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - scheduling.volcano.sh
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - create
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - create
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mpiflow-view
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-view: 'true'
rules:
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - mpijobs/status
  - mpijobs/scale
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps
  - mpisweeps/status
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mpiflow-edit
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-edit: 'true'
rules:
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - mpijobs/status
  - mpijobs/scale
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps
  - mpisweeps/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - mpijobs/scale
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mpiflow-admin
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-admin: 'true'
rules:
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - mpijobs/status
  - mpijobs/scale
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps
  - mpisweeps/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - mpijobs/scale
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - mpiflow.io
  resources:
  - mpisweeps
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-cluster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mpiflow-cluster
subjects:
- kind: ServiceAccount
  name: mpiflow
  namespace: mpiflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mpiflow-jobs
subjects:
- kind: ServiceAccount
  name: mpiflow
  namespace: mpiflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-election
  namespace: mpiflow
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - mpiflow
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-nodes
  namespace: kube-node-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-election
  namespace: mpiflow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mpiflow-election
subjects:
- kind: ServiceAccount
  name: mpiflow
  namespace: mpiflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/name: mpiflow
  name: mpiflow-nodes
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mpiflow-nodes
subjects:
- kind: ServiceAccount
  name: mpiflow
  namespace: mpiflow
---
apiVersion: v1
kind: Service
metadata:
  name: mpiflow
  namespace: mpiflow
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
    app.kubernetes.io/component: operator
  ports:
  - name: metrics
    port: 8081
    targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mpiflow
  namespace: mpiflow
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: mpiflow
      app.kubernetes.io/instance: mpiflow
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/instance: mpiflow
        app.kubernetes.io/name: mpiflow
      annotations:
        kubectl.kubernetes.io/default-container: operator
    spec:
      serviceAccountName: mpiflow
      enableServiceLinks: false
      securityContext:
        fsGroup: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      initContainers:
      - name: temporal
        restartPolicy: Always
        image: temporalio/temporal:1.7.0
        args:
        - server
        - start-dev
        - --ip=127.0.0.1
        - --port=7233
        - --ui-port=8233
        - --namespace=default
        - --db-filename=/data/temporal.db
        - --sqlite-pragma=journal_mode=WAL
        - --sqlite-pragma=synchronous=NORMAL
        - --dynamic-config-value=frontend.enableServerVersionCheck=false
        - --log-level=warn
        env:
        - name: HOME
          value: /tmp
        - name: TEMPORAL_NAMESPACE
          value: default
        startupProbe:
          exec:
            command:
            - temporal
            - workflow
            - count
            - --address=127.0.0.1:7233
          periodSeconds: 2
          timeoutSeconds: 10
          failureThreshold: 150
        livenessProbe:
          exec:
            command:
            - temporal
            - operator
            - cluster
            - health
            - --address=127.0.0.1:7233
          periodSeconds: 30
          timeoutSeconds: 10
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 100m
            memory: 256Mi
        volumeMounts:
        - name: temporal-data
          mountPath: /data
        - name: tmp
          mountPath: /tmp
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
      containers:
      - name: operator
        image: localhost/mpiflow:0.2.0
        imagePullPolicy: IfNotPresent
        args:
        - --health-port=8080
        - --monitoring-port=8081
        env:
        - name: TEMPORAL_ADDRESS
          value: 127.0.0.1:7233
        - name: TEMPORAL_NAMESPACE
          value: default
        ports:
        - name: health
          containerPort: 8080
        - name: metrics
          containerPort: 8081
        startupProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 100m
            memory: 256Mi
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
      volumes:
      - name: tmp
        emptyDir: {}
      - name: temporal-data
        persistentVolumeClaim:
          claimName: mpiflow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mpiflow-nesting
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - kubeflow.org
      - mpiflow.io
      apiVersions:
      - '*'
      resources:
      - mpijobs
      - mpisweeps
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: spec-is-new
    expression: oldObject == null || object.spec != oldObject.spec
  validations:
  - message: the spec has mappings nested more than 30 deep
    expression: type(dyn(object.spec)) != map || dyn(object.spec).all(k30, type(dyn(object.spec)[k30])
      != map || dyn(object.spec)[k30].all(k29, type(dyn(object.spec)[k30][k29]) !=
      map || dyn(object.spec)[k30][k29].all(k28, type(dyn(object.spec)[k30][k29][k28])
      != map || dyn(object.spec)[k30][k29][k28].all(k27, type(dyn(object.spec)[k30][k29][k28][k27])
      != map || dyn(object.spec)[k30][k29][k28][k27].all(k26, type(dyn(object.spec)[k30][k29][k28][k27][k26])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26].all(k25, type(dyn(object.spec)[k30][k29][k28][k27][k26][k25])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25].all(k24, type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24].all(k23, type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23].all(k22,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22]) != map ||
      dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22].all(k21, type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21].all(k20,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20].all(k19,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19].all(k18,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18].all(k17,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17].all(k16,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16].all(k15,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15].all(k14,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14].all(k13,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13].all(k12,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12].all(k11,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11].all(k10,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10].all(k9,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9].all(k8,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8].all(k7,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7].all(k6,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6].all(k5,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5].all(k4,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4].all(k3,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4][k3])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4][k3].all(k2,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4][k3][k2])
      != map || dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4][k3][k2].all(k1,
      type(dyn(object.spec)[k30][k29][k28][k27][k26][k25][k24][k23][k22][k21][k20][k19][k18][k17][k16][k15][k14][k13][k12][k11][k10][k9][k8][k7][k6][k5][k4][k3][k2][k1])
      != map))))))))))))))))))))))))))))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mpiflow-nesting
  labels:
    app.kubernetes.io/name: mpiflow
    app.kubernetes.io/instance: mpiflow
spec:
  policyName: mpiflow-nesting
  validationActions:
  - Deny
