-- Ray's autoscaler writes each group's size, and the workers to remove, into the RayCluster.

local function retain(desired, observed)
  if not dig(desired, "spec", "enableInTreeAutoscaling") then
    return
  end
  for _, group in each(desired.spec.workerGroupSpecs) do
    for _, scaled in each(dig(observed, "spec", "workerGroupSpecs")) do
      if scaled.groupName == group.groupName and scaled.replicas then
        group.replicas = clamp(scaled.replicas, group.minReplicas, group.maxReplicas)
        group.scaleStrategy = scaled.scaleStrategy
      end
    end
  end
end
