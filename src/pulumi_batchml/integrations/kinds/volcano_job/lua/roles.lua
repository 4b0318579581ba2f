local function roles(job)
  local found = {}
  for index, task in each(dig(job, "spec", "tasks")) do
    found[index] = {
      name = stated(task.name) or "task-" .. (index - 1),
      replicas = tonumber(task.replicas) or tonumber(task.minAvailable) or 0,
      pod = dig(task, "template", "spec"),
    }
  end
  return found
end
