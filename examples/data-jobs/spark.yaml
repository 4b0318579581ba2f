# With --spot the executors go to spot nodes, if the pool has them. The driver never does.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
spec:
  type: Python
  sparkVersion: "4.0.1"
  image: spark:4.0.1
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  driver:
    cores: 1
    memory: 4g
  executor:
    instances: 3
    cores: 4
    memory: 10g
