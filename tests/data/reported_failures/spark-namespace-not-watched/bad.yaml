apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: demo-node
  amiSelectorTerms:
  - alias: al2023@v20260724
  subnetSelectorTerms:
  - tags:
      karpenter.sh/discovery: demo
  securityGroupSelectorTerms:
  - tags:
      karpenter.sh/discovery: demo
  blockDeviceMappings:
  - deviceName: /dev/xvda
    ebs:
      volumeSize: 200Gi
      volumeType: gp3
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: cpu
spec:
  template:
    metadata:
      labels:
        pool: cpu
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      expireAfter: Never
      requirements:
      - key: node.kubernetes.io/instance-type
        operator: In
        values:
        - m6i.2xlarge
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: topology.kubernetes.io/zone
        operator: In
        values:
        - us-west-2a
  limits:
    cpu: '2000'
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 20m
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spark-operator-controller
  namespace: spark-operator
  labels:
    app.kubernetes.io/name: spark-operator-controller
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: spark-operator-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spark-operator-controller
    spec:
      containers:
      - name: spark-operator-controller
        image: ghcr.io/kubeflow/spark-operator/controller:2.5.2
        args:
        - controller
        - start
        - --namespaces=default
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark
  namespace: ml
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark-driver
  namespace: ml
rules:
- apiGroups:
  - ''
  resources:
  - pods
  - services
  - configmaps
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark-driver
  namespace: ml
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spark-driver
subjects:
- kind: ServiceAccount
  name: spark
  namespace: ml
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: etl
  namespace: ml
spec:
  type: Scala
  mode: cluster
  sparkVersion: 3.5.5
  image: registry.example.com/ml/spark:3.5.5
  mainClass: com.example.Features
  mainApplicationFile: local:///opt/app/features.jar
  driver:
    cores: 2
    memory: 8g
    nodeSelector:
      pool: cpu
    annotations:
      karpenter.sh/do-not-disrupt: 'true'
    serviceAccount: spark
  executor:
    instances: 4
    cores: 6
    memory: 20g
    nodeSelector:
      pool: cpu
    annotations:
      karpenter.sh/do-not-disrupt: 'true'
