-- The pods that KubeRay starts with, and the containers that it adds to them.

local SUBMITTER = requesting({cpu = "500m", memory = "200Mi"})
local AUTOSCALER = requesting({cpu = "500m", memory = "512Mi"})
local WAIT_FOR_GCS = requesting({cpu = "200m", memory = "256Mi"})

local function head(cluster, mode)
  local beside = {mode == "SidecarMode" and SUBMITTER or nil}
  if cluster.enableInTreeAutoscaling then
    local own = dig(cluster, "autoscalerOptions", "resources")
    beside[#beside + 1] = own and {resources = own} or AUTOSCALER
  end
  local pod = dig(cluster, "headGroupSpec", "template", "spec")
  return {name = "ray-head", replicas = 1, pod = pod, beside = beside}
end

local function workers(group, index)
  local replicas = clamp(tonumber(group.replicas) or 0, group.minReplicas, group.maxReplicas)
  return {
    name = stated(group.groupName) or "worker-" .. index,
    replicas = group.suspend and 0 or replicas * (tonumber(group.numOfHosts) or 1),
    pod = dig(group, "template", "spec"),
    init = {WAIT_FOR_GCS},
  }
end

local function roles(job)
  local cluster, found = cluster_of(job), {}
  local mode = KIND == "RayJob" and (stated(dig(job, "spec", "submissionMode")) or "K8sJobMode")
  if cluster then
    found[1] = head(cluster, mode)
    for index, group in each(cluster.workerGroupSpecs) do
      found[#found + 1] = workers(group, index)
    end
  end
  if mode == "K8sJobMode" then
    local pod = dig(job, "spec", "submitterPodTemplate", "spec") or {containers = {SUBMITTER}}
    found[#found + 1] = {name = "ray-submitter", replicas = 1, pod = pod}
  end
  return found
end
