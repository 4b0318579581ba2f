-- The driver and the first executors, as Spark and the operator's webhook build their pods.

local function executors(job)
  local function dynamic(field)
    return setting(job, "dynamicAllocation", field, "spark.dynamicAllocation." .. field)
  end
  local instances = tonumber(setting(job, "executor", "instances", "spark.executor.instances"))
  -- The webhook fills in 1, and overlooks dynamic allocation that a property turns on.
  if not is_true(dynamic("enabled")) then
    return instances or 1
  end
  return math.max(
    instances or (job.spec.dynamicAllocation and 0 or 1),
    tonumber(dynamic("initialExecutors")) or 0,
    tonumber(dynamic("minExecutors")) or 0
  )
end

local function gpus(job, role)
  local own = dig(job, "spec", role, "gpu") or {}
  if stated(own.name) and own.quantity then
    return {[own.name] = own.quantity}
  end
  local stated_by = properties(job, "spark." .. role .. ".resource.gpu.")
  return stated_by.vendor and {[stated_by.vendor .. "/gpu"] = stated_by.amount}
end

-- Spark takes the container of this name for its own, or else the first, and sizes that itself.
local function containers(job, role, written)
  local all, main = append({}, written), 1
  for index, container in ipairs(all) do
    main = container.name == "spark-kubernetes-" .. role and index or main
  end
  local own = dig(all, main, "resources") or {}
  local cpu = setting(job, role, "coreRequest", "spark.kubernetes." .. role .. ".request.cores")
    or setting(job, role, "cores", "spark." .. role .. ".cores")
  local sized = {cpu = stated(cpu) or 1, memory = string.format("%.6fMi", pod_memory(job, role))}
  all[main] = {
    resources = {
      limits = overlay(overlay({}, own.limits), gpus(job, role)),
      requests = overlay(overlay({}, own.requests), sized),
    },
  }
  return append(all, dig(job, "spec", role, "sidecars"))
end

local function node_selector(job, role, written)
  local selector = overlay({}, written)
  overlay(selector, properties(job, "spark.kubernetes.node.selector."))
  overlay(selector, properties(job, "spark.kubernetes." .. role .. ".node.selector."))
  overlay(selector, dig(job, "spec", "nodeSelector"))
  return overlay(selector, dig(job, "spec", role, "nodeSelector"))
end

local function pod_of(job, role)
  local own = dig(job, "spec", role) or {}
  local pod = overlay({}, dig(own, "template", "spec"))
  return overlay(pod, {
    containers = containers(job, role, pod.containers),
    initContainers = append(append({}, pod.initContainers), own.initContainers),
    tolerations = append(append({}, pod.tolerations), own.tolerations),
    nodeSelector = node_selector(job, role, pod.nodeSelector),
    affinity = own.affinity,
    priorityClassName = own.priorityClassName,
  })
end

local function roles(job)
  return {
    {name = "driver", replicas = 1, pod = pod_of(job, "driver")},
    {name = "executor", replicas = executors(job), pod = pod_of(job, "executor")},
  }
end
