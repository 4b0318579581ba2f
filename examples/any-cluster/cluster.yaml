# A cluster that was built without this package.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: a10g}
spec:
  limits: {cpu: 24}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 10m}
  template:
    metadata:
      labels: {pool: a10g}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: Never
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [g5.2xlarge]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: training}
spec:
  capability: &quota {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
  deserved: *quota
  guarantee: {resource: *quota}
