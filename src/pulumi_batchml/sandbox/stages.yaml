# What kwok does in place of kubelets. No stage ends a pod: that is for whoever runs the job.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: boot-node}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: .status.phase, operator: NotIn, values: [Running]}
  next:
    # Karpenter's kwok provider reports the first pods' requests as capacity, which is what a
    # pool's limits are charged. A real node reports the whole machine.
    statusTemplate: |
      phase: Running
      conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastTransitionTime: {{ Now | Quote }}}
      addresses:
        - {type: InternalIP, address: 127.0.0.1}
      capacity:
      {{ YAML .status.allocatable 1 }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: start-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .status.phase, operator: In, values: [Pending]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '$sort', operator: In, values: [fake]}
  next:
    statusTemplate: |
      phase: Running
      startTime: {{ Now | Quote }}
      podIP: 127.0.0.1
      conditions:
        - {type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }}}
      containerStatuses:
      {{ range .spec.containers }}
        - name: {{ .name | Quote }}
          image: {{ .image | Quote }}
          ready: true
          state: {running: {startedAt: {{ Now | Quote }}}}
      {{ end }}
---
# A deleted pod ends before it goes, which its operator sees.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: stop-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: In, values: [Pending, Running]}
      - {key: '$sort', operator: In, values: [fake]}
  delay:
    # A time, since kwok starts a duration anew whenever the pod changes. Timestamps round down.
    durationFrom:
      expressionFrom: >-
        if .status.phase == "Running" and .metadata.annotations["$stop"] then
        .metadata | (.deletionTimestamp | fromdate)
        + ([(.annotations["$stop"] | tonumber) + 1 - .deletionGracePeriodSeconds, 0] | min)
        | todate else "0s" end
  steps:
    - patch:
        subresource: status
        type: strategic  # Its other conditions stay.
        template: |
          {{ $$code := dig "annotations" "$exit_code" "143" .metadata }}
          metadata: {uid: {{ .metadata.uid | Quote }}}  # Not a later pod of the same name.
          status:
            phase: {{ if eq $$code "0" }}Succeeded{{ else }}Failed{{ end }}
            conditions:
              - {type: Ready, status: "False", lastTransitionTime: {{ Now | Quote }}}
            containerStatuses:
            {{ range .spec.containers }}
              - name: {{ .name | Quote }}
                image: {{ .image | Quote }}
                ready: false
                state: {terminated: {exitCode: {{ $$code }}, finishedAt: {{ Now | Quote }}}}
            {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: remove-stopped-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: NotIn, values: [Pending, Running]}
      - {key: '$sort', operator: In, values: [fake]}
  delay: {durationMilliseconds: 250}
  next: {delete: true}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: remove-controller}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: '$sort', operator: In, values: [controller]}
  next: {delete: true}
