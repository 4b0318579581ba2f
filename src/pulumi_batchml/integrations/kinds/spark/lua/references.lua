local function shared_references(job)
  local spec = job.spec or {}
  local volumes = append({}, spec.volumes)
  volumes[#volumes + 1] = config_map_volume(spec.sparkConfigMap)
  volumes[#volumes + 1] = config_map_volume(spec.hadoopConfigMap)
  for _, name in each(spec.imagePullSecrets) do
    volumes[#volumes + 1] = secret_volume(name)
  end
  local listed = property(job, "spark.kubernetes.container.image.pullSecrets") or ""
  for name in string.gmatch(listed, "[^,%s]+") do
    volumes[#volumes + 1] = secret_volume(name)
  end
  return {volumes = volumes}
end

local function property_volumes(job, role)
  local prefix, volumes = "spark.kubernetes." .. role .. ".", {}
  for name in pairs(properties(job, prefix .. "secrets.")) do
    volumes[#volumes + 1] = secret_volume(name)
  end
  for _, name_and_key in pairs(properties(job, prefix .. "secretKeyRef.")) do
    volumes[#volumes + 1] = secret_volume(string.match(name_and_key, "^[^:]*"))
  end
  for key, name in pairs(properties(job, prefix .. "volumes.persistentVolumeClaim.")) do
    -- Spark makes the claims that are called OnDemand.
    if string.find(key, "%.options%.claimName$") and name ~= "OnDemand" then
      volumes[#volumes + 1] = claim_volume(name)
    end
  end
  return volumes
end

local function role_references(job, role)
  local own, volumes = dig(job, "spec", role) or {}, property_volumes(job, role)
  for _, mounted in each(own.configMaps) do
    volumes[#volumes + 1] = config_map_volume(mounted.name)
  end
  for _, mounted in each(own.secrets) do
    volumes[#volumes + 1] = secret_volume(mounted.name)
  end
  for _, reference in pairs(own.envSecretKeyRefs or {}) do
    volumes[#volumes + 1] = secret_volume(reference.name)
  end
  local account = "spark.kubernetes.authenticate." .. role .. ".serviceAccountName"
  return {
    containers = append({{name = role, env = own.env, envFrom = own.envFrom}}, own.sidecars),
    initContainers = own.initContainers,
    serviceAccountName = setting(job, role, "serviceAccount", account),
    volumes = volumes,
  }
end

local function referring_pods(job)
  local pods = {shared_references(job)}
  for _, role in ipairs({"driver", "executor"}) do
    pods[#pods + 1] = role_references(job, role)
    pods[#pods + 1] = dig(job, "spec", role, "template", "spec")
  end
  return pods
end
