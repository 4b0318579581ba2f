-- Volcano fills in a Job only when it is created, and then refuses any change but to its counts
-- and priority. An update without those defaults would be such a change.

local function keep(desired, observed, ...)
  for _, key in ipairs({...}) do
    desired[key] = stated(desired[key]) or dig(observed, key) or desired[key]
  end
end

local function retain_task(task, observed)
  keep(task, observed, "name", "maxRetry")
  if dig(task, "template", "spec", "hostNetwork") then
    keep(task.template.spec, dig(observed, "template", "spec"), "dnsPolicy")
  end
  -- Minimums are worked out again, so that they follow a resize.
  local partitions = stated(dig(task, "partitionPolicy", "minPartitions"))
  local default = partitions and partitions * task.partitionPolicy.partitionSize or task.replicas
  task.minAvailable = task.minAvailable or default or 0
end

local function retain(desired, observed)
  local spec, held = desired.spec or {}, observed.spec or {}
  keep(spec, held, "queue", "schedulerName", "maxRetry")
  if spec.plugins then
    keep(spec.plugins, held.plugins, "svc", "ssh")
  end
  local minimum = 0
  for index, task in each(spec.tasks) do
    retain_task(task, dig(held, "tasks", index))
    minimum = minimum + task.minAvailable
  end
  spec.minAvailable = stated(spec.minAvailable) or minimum
  -- The controller names the claims that it makes. Without the name it would make another.
  for index, volume in each(spec.volumes) do
    if volume.volumeClaim then
      keep(volume, dig(held, "volumes", index), "volumeClaimName")
    end
  end
end
