name: in-yaml
description: One gang pool and one team, from a program that is not Python.
runtime: yaml
plugins:
  providers:
    - name: batchml
      path: ../../components
variables:
  pool:
    instanceTypes: [p5.48xlarge]
    maxNodes: 8
resources:
  h100:
    type: batchml:GangPool
    properties:
      instanceTypes: ${pool.instanceTypes}
      maxNodes: ${pool.maxNodes}
      ami: al2023@v20260724
      clusterName: ml-prod
      nodeRole: ml-prod-node
  research:
    type: batchml:Team
    properties:
      quota: {h100: 8}
      pools:
        h100: ${pool}
    options:
      dependsOn:
        - ${h100}
outputs:
  namespace: ${research.namespace}
