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
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    metadata:
      labels:
        pool: gpu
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
        - g5.2xlarge
      - key: karpenter.sh/capacity-type
        operator: In
        values:
        - on-demand
      - key: topology.kubernetes.io/zone
        operator: In
        values:
        - us-west-2a
      taints:
      - key: nvidia.com/gpu
        effect: NoSchedule
  limits:
    cpu: '2000'
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 20m
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: training
spec:
  weight: 1
  reclaimable: false
  capability:
    cpu: '1000'
    memory: 10000Gi
    nvidia.com/gpu: '64'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: training-operator
  namespace: kubeflow
  labels:
    app.kubernetes.io/name: training-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: training-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: training-operator
    spec:
      containers:
      - name: training-operator
        image: ghcr.io/kubeflow/training-v1/training-operator:v1.9.4
        args:
        - --gang-scheduler-name=volcano
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: train
  namespace: ml
spec:
  runPolicy:
    cleanPodPolicy: Running
    schedulingPolicy:
      queue: training
      minAvailable: 5
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: Never
      template:
        metadata:
          annotations:
            karpenter.sh/do-not-disrupt: 'true'
        spec:
          nodeSelector:
            pool: gpu
          containers:
          - name: tensorflow
            image: registry.example.com/ml/trainer:1.0.0
            resources:
              requests:
                cpu: '6'
                memory: 24Gi
                nvidia.com/gpu: '1'
              limits:
                cpu: '6'
                memory: 24Gi
                nvidia.com/gpu: '1'
            volumeMounts:
            - name: shm
              mountPath: /dev/shm
          tolerations:
          - key: nvidia.com/gpu
            operator: Exists
          volumes:
          - name: shm
            emptyDir:
              medium: Memory
              sizeLimit: 4Gi
          schedulerName: volcano
    PS:
      replicas: 2
      restartPolicy: Never
      template:
        metadata:
          annotations:
            karpenter.sh/do-not-disrupt: 'true'
        spec:
          nodeSelector:
            pool: cpu
          containers:
          - name: tensorflow
            image: registry.example.com/ml/trainer:1.0.0
            resources:
              requests:
                cpu: '2'
                memory: 8Gi
              limits:
                cpu: '2'
                memory: 8Gi
          schedulerName: volcano
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        metadata:
          annotations:
            karpenter.sh/do-not-disrupt: 'true'
        spec:
          nodeSelector:
            pool: gpu
          containers:
          - name: tensorflow
            image: registry.example.com/ml/trainer:1.0.0
            resources:
              requests:
                cpu: '6'
                memory: 24Gi
                nvidia.com/gpu: '1'
              limits:
                cpu: '6'
                memory: 24Gi
                nvidia.com/gpu: '1'
            volumeMounts:
            - name: shm
              mountPath: /dev/shm
          tolerations:
          - key: nvidia.com/gpu
            operator: Exists
          volumes:
          - name: shm
            emptyDir:
              medium: Memory
              sizeLimit: 4Gi
          schedulerName: volcano
