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
apiVersion: v1
kind: ResourceQuota
metadata:
  name: team
  namespace: ml
spec:
  hard:
    requests.nvidia.com/gpu: '8'
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
  namespace: ml
spec:
  schedulerName: volcano
  queue: training
  minAvailable: 8
  plugins:
    svc: []
    env: []
  tasks:
  - name: worker
    replicas: 8
    template:
      metadata:
        annotations:
          karpenter.sh/do-not-disrupt: 'true'
      spec:
        nodeSelector:
          pool: gpu
        containers:
        - name: trainer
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
        restartPolicy: Never
