-- The first member's status, with the sizes and conditions of any others added.

local kube = require("kube")

local function absorb(status, other)
  for key, value in pairs(other) do
    if key == "conditions" then
      status.conditions = append(status.conditions or {}, value)
    elseif string.find(key, "WorkerReplicas$") then
      status[key] = (status[key] or 0) + value
    elseif string.find(key, "^desired") then
      status[key] = kube.resourceAdd(stated(status[key]), stated(value))
    elseif status[key] == nil or (key == "lastUpdateTime" and value > status[key]) then
      status[key] = value
    end
  end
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
  return {apiVersion = cluster.apiVersion, kind = KIND, metadata = cluster.metadata, status = status}
end
