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
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: a10g
spec:
  nodeLabels:
    pool: gpu
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: shared
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources:
    - cpu
    - memory
    - nvidia.com/gpu
    flavors:
    - name: a10g
      resources:
      - name: cpu
        nominalQuota: '200'
      - name: memory
        nominalQuota: 800Gi
      - name: nvidia.com/gpu
        nominalQuota: '16'
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: team
  namespace: ml
spec:
  clusterQueue: shared
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: batch-scoring
  namespace: ml
  labels:
    kueue.x-k8s.io/queue-name: team
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      metadata:
        annotations:
          karpenter.sh/do-not-disrupt: 'true'
      spec:
        nodeSelector:
          pool: gpu
        containers:
        - name: worker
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
