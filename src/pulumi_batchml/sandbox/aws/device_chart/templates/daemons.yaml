apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      priorityClassName: system-node-critical
      nodeSelector: {{ .Values.nodeSelector | default dict | toJson }}
      affinity: {{ .Values.affinity | default dict | toJson }}
      tolerations: {{ .Values.tolerations | default list | toJson }}
      containers:
        - name: main
          image: {{ .Release.Name }}
          resources: {{ .Values.resources | default dict | toJson }}
