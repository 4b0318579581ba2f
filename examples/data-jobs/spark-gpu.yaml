# Two GPU nodes of executors. The driver has no GPU, and so goes to a helper node.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: featurize
spec:
  type: Python
  sparkVersion: "4.0.1"
  image: example.com/featurize:1
  mainApplicationFile: local:///opt/featurize.py
  sparkConf:
    spark.executor.resource.gpu.amount: "4"
    spark.executor.resource.gpu.vendor: nvidia.com
    spark.executor.resource.gpu.discoveryScript: /opt/spark/examples/src/main/scripts/getGpusResources.sh
    spark.task.resource.gpu.amount: "1"
  driver:
    cores: 2
    memory: 8g
  executor:
    instances: 4
    cores: 48
    memory: 400g
