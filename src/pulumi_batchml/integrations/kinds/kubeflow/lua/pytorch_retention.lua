-- With metrics, the operator gives an elastic job an autoscaler, which sets its workers.

local function retain(desired, observed)
  local policy = dig(desired, "spec", "elasticPolicy")
  local workers = dig(desired, "spec", ROLES_FIELD, "Worker")
  local scaled = dig(observed, "spec", ROLES_FIELD, "Worker", "replicas")
  if policy and policy.metrics and workers and scaled then
    workers.replicas = clamp(scaled, policy.minReplicas, policy.maxReplicas)
  end
end
