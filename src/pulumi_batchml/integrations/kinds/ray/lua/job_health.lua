local function stage_of(job)
  return stated(dig(job, "status", "jobDeploymentStatus"))
end

-- Initializing lasts for as long as the cluster queues and its nodes start.
local function is_healthy(job)
  local stage = stage_of(job)
  return stage == "Initializing"
    or stage == "Running"
    or (stage == "Complete" and job.status.jobStatus == "SUCCEEDED")
end

local BEFORE_START = {Initializing = true, Suspending = true, Suspended = true}

-- A retry is Initializing again, with its failure counted.
local function has_started(job)
  return not BEFORE_START[stage_of(job) or "Initializing"]
    or (dig(job, "status", "failed") or 0) > 0
end

local function is_suspended(job)
  return dig(job, "spec", "suspend") == true
end
