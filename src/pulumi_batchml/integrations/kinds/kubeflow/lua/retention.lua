-- With metrics, the operator gives an elastic PyTorchJob an autoscaler, which sets its workers.
local function retain_workers(desired, observed)
  local policy = KIND == "PyTorchJob" and dig(desired, "spec", "elasticPolicy")
  local workers = dig(desired, "spec", ROLES_FIELD, "Worker")
  local scaled = dig(observed, "spec", ROLES_FIELD, "Worker", "replicas")
  if policy and policy.metrics and workers and scaled then
    workers.replicas = clamp(scaled, policy.minReplicas, policy.maxReplicas)
  end
end

-- The member's reconciler suspends a job while it evicts it, and resumes it if its mark is there.
local function retain_eviction(desired, observed)
  if not dig(observed, "metadata", "annotations", EVICTED) then
    return
  end
  if not dig(desired, "spec", "runPolicy", "suspend") then
    local suspend = dig(observed, "spec", "runPolicy", "suspend")
    desired.spec.runPolicy = overlay(desired.spec.runPolicy or {}, {suspend = suspend or false})
  elseif dig(desired, "metadata", "annotations") then
    desired.metadata.annotations[EVICTED] = nil
  end
end

local function retain(desired, observed)
  retain_workers(desired, observed)
  retain_eviction(desired, observed)
end
