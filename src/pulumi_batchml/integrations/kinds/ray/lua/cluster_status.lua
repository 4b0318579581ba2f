-- The first member's status, with the sizes and conditions of any others added.

local kube = require("kube")

local function absorb(status, other)
  for _, which in ipairs({"ready", "available", "desired", "min", "max"}) do
    local key = which .. "WorkerReplicas"
    status[key] = (status[key] or 0) + (other[key] or 0)
  end
  for key, value in pairs(other) do
    if key == "conditions" then
      status.conditions = append(status.conditions or {}, value)
    elseif string.find(key, "^desired") and type(value) == "string" then
      status[key] = kube.resourceAdd(stated(status[key]), stated(value))
    elseif status[key] == nil or (key == "lastUpdateTime" and value > status[key]) then
      status[key] = value
    end
  end
  status.observedGeneration = nil -- Each member counts its own.
end

function AggregateStatus(cluster, items)
  local status = nil
  for _, item in each(items) do
    if status and item.status then
      absorb(status, item.status)
    end
    status = status or item.status
  end
  -- Only the status is written back.
  cluster.spec, cluster.status = nil, status
  return cluster
end
