local function is_healthy(job)
  return dig(job, "status", "conditions") ~= nil and not holds(job.status, "Failed")
end

-- startTime is set while the job still queues. Running stays, as False, once it has been True.
local function has_started(job)
  return condition(job.status, "Running") ~= nil
    or condition(job.status, "Restarting") ~= nil
    or holds(job.status, "Succeeded")
    or holds(job.status, "Failed")
end

local function is_suspended(job)
  return dig(job, "spec", "runPolicy", "suspend") == true
    and not dig(job, "metadata", "annotations", EVICTED)
end
