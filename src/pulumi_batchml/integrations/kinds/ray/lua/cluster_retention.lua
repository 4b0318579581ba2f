-- Ray's autoscaler writes each group's size, and the workers to remove, into the RayCluster.

local function retain(desired, observed)
  -- The member's reconciler has ended it, which no update from the control plane undoes.
  if dig(observed, "metadata", "annotations", ENDED) and dig(observed, "spec", "suspend") then
    desired.spec.suspend = true
  end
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
