-- What KubeRay itself wires into the head.
local function added_references(cluster)
  local store, env, volumes = cluster.gcsFaultToleranceOptions or {}, {}, {}
  env[#env + 1] = store.redisUsername
  env[#env + 1] = store.redisPassword
  append(env, dig(cluster, "autoscalerOptions", "env"))
  append(env, dig(cluster, "historyServerOptions", "collectorOptions", "env"))
  volumes[#volumes + 1] = secret_volume(dig(cluster, "authOptions", "secretName"))
  volumes[#volumes + 1] = claim_volume(dig(store, "storage", "claimName"))
  local sources = dig(cluster, "autoscalerOptions", "envFrom")
  return {containers = {{name = "head", env = env, envFrom = sources}}, volumes = volumes}
end

local function referring_pods(job)
  local cluster = cluster_of(job) or {}
  local pods = {added_references(cluster)}
  pods[#pods + 1] = dig(cluster, "headGroupSpec", "template", "spec")
  pods[#pods + 1] = dig(job, "spec", "submitterPodTemplate", "spec")
  for _, group in each(cluster.workerGroupSpecs) do
    pods[#pods + 1] = dig(group, "template", "spec")
  end
  return pods
end
