# The pytorch plugin gives each pod its MASTER_ADDR, WORLD_SIZE and RANK.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: resnet
spec:
  plugins:
    pytorch: []
  tasks:
    - name: master
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: trainer
              image: registry.example.com/trainer:1.0
              command:
                - sh
                - -c
                - >-
                  exec torchrun --nproc-per-node=8 --nnodes=$WORLD_SIZE --node-rank=$RANK
                  --master-addr=$MASTER_ADDR --master-port=$MASTER_PORT train.py
              resources:
                limits:
                  cpu: 96
                  memory: 1000Gi
                  nvidia.com/gpu: 8
    - name: worker
      replicas: 2
      template: *trainer
