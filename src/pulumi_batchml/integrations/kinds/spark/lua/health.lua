local function state_of(job)
  return dig(job, "status", "applicationState", "state")
end

local function is_healthy(job)
  return state_of(job) ~= nil and state_of(job) ~= "FAILED"
end

-- SUBMITTED lasts until the driver runs.
local BEFORE_START = {
  [""] = true,
  SUBMITTED = true,
  SUBMISSION_FAILED = true,
  SUSPENDING = true,
  SUSPENDED = true,
  RESUMING = true,
}

-- An attempt is counted when it is submitted, so only a second one shows a restart.
local function has_started(job)
  return not BEFORE_START[state_of(job) or ""] or (dig(job, "status", "executionAttempts") or 0) > 1
end

local function is_suspended(job)
  return dig(job, "spec", "suspend") == true
end
