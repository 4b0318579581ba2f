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
        - r6i.16xlarge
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
kind: DaemonSet
metadata:
  name: node-agent
  namespace: monitoring
spec:
  selector:
    matchLabels:
      app: node-agent
  template:
    metadata:
      labels:
        app: node-agent
    spec:
      tolerations:
      - operator: Exists
      containers:
      - name: agent
        image: registry.example.com/ops/agent:1.0.0
        resources:
          requests:
            cpu: 500m
            memory: 4Gi
          limits:
            memory: 4Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: ml
spec:
  backoffLimit: 2
  template:
    metadata:
      annotations:
        karpenter.sh/do-not-disrupt: 'true'
    spec:
      nodeSelector:
        pool: cpu
      containers:
      - name: trainer
        image: registry.example.com/ml/trainer:1.0.0
        resources:
          requests:
            cpu: '56'
            memory: 463Gi
          limits:
            cpu: '56'
            memory: 463Gi
      restartPolicy: Never
