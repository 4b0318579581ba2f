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
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: train
  namespace: ml
spec:
  resourceSelectors:
  - apiVersion: batch/v1
    kind: Job
    name: train
  placement:
    clusterAffinities:
    - affinityName: primary
      clusterNames:
      - east
    - affinityName: overflow
      clusterNames:
      - west
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Aggregated
    spreadConstraints:
    - spreadByField: cluster
      minGroups: 1
      maxGroups: 1
