-- The ConfigMaps, Secrets, claims and ServiceAccounts of referring_pods(job).
-- Karmada skips those that the control plane lacks, and drops repeats.

local kube = require("kube")

function GetDependencies(job)
  local found = {}
  for _, pod in ipairs(referring_pods(job)) do
    append(found, kube.getPodDependencies({spec = pod}, dig(job, "metadata", "namespace")))
  end
  return found
end
