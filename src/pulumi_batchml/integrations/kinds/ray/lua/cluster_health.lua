local function is_healthy(cluster)
  return holds(cluster.status, "HeadPodReady")
    and holds(cluster.status, "RayClusterProvisioned")
    and not holds(cluster.status, "ReplicaFailure")
end

local function has_started(cluster)
  return holds(cluster.status, "RayClusterProvisioned")
    or dig(cluster, "status", "stateTransitionTimes", "ready") ~= nil
end

local function is_suspended(cluster)
  return dig(cluster, "spec", "suspend") == true
end
