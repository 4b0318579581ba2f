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
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: openmpi
  labels:
    trainer.kubeflow.org/framework: mpi
spec:
  mlPolicy:
    numNodes: 3
    mpi:
      numProcPerNode: 1
      mpiImplementation: OpenMPI
      sshAuthMountPath: /home/mpiuser/.ssh
      runLauncherAsNode: true
  template:
    spec:
      network:
        publishNotReadyAddresses: true
      successPolicy:
        operator: All
        targetReplicatedJobs:
        - launcher
      replicatedJobs:
      - name: launcher
        template:
          metadata:
            labels:
              trainer.kubeflow.org/trainjob-ancestor-step: trainer
          spec:
            template:
              metadata:
                annotations:
                  karpenter.sh/do-not-disrupt: 'true'
              spec:
                nodeSelector:
                  pool: gpu
                containers:
                - name: node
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
                  securityContext:
                    runAsUser: 1000
                  command:
                  - mpirun
                  - python
                  - /opt/app/train.py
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
      - name: node
        template:
          metadata:
            labels:
              trainer.kubeflow.org/trainjob-ancestor-step: trainer
          spec:
            template:
              metadata:
                annotations:
                  karpenter.sh/do-not-disrupt: 'true'
              spec:
                nodeSelector:
                  pool: gpu
                containers:
                - name: node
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
                  securityContext:
                    runAsUser: 1000
                  command:
                  - /usr/sbin/sshd
                  - -De
                  - -f
                  - /home/mpiuser/.sshd_config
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
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
  namespace: ml
  labels:
    kueue.x-k8s.io/queue-name: team
spec:
  runtimeRef:
    name: openmpi
  trainer:
    image: registry.example.com/ml/trainer:1.1.0
