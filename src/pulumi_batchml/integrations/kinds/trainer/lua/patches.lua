-- The pod specs in a TrainJob's patches, in their order.

local function patched_pods(job)
  local pods = {}
  for _, patch in each(dig(job, "spec", "runtimePatches")) do
    for _, one in each(dig(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")) do
      pods[#pods + 1] = dig(one, "template", "spec", "template", "spec")
    end
  end
  return pods
end
