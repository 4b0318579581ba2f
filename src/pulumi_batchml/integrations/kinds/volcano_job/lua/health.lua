local function phase_of(job)
  return stated(dig(job, "status", "state", "phase"))
end

local function is_healthy(job)
  return phase_of(job) ~= nil and phase_of(job) ~= "Failed"
end

-- A restarted job is Pending again. Its conditions are the phases that it has been through.
local function has_started(job)
  for _, past in each(dig(job, "status", "conditions")) do
    if (stated(past.status) or "Pending") ~= "Pending" then
      return true
    end
  end
  return (phase_of(job) or "Pending") ~= "Pending" or (dig(job, "status", "retryCount") or 0) > 0
end

-- Volcano suspends by the phase Aborted, and has no field for it.
local function is_suspended()
  return false
end
