-- A component for each of roles(job), which are {name, replicas, pod, init, beside}.

local LONGEST_NAME = 32

-- Karmada refuses the whole binding for one long or repeated name.
local function free_name(wanted, taken)
  local name, attempt = string.sub(wanted, 1, LONGEST_NAME), 1
  while taken[name] do
    attempt = attempt + 1
    local suffix = "-" .. attempt
    name = string.sub(wanted, 1, LONGEST_NAME - #suffix) .. suffix
  end
  taken[name] = true
  return name
end

local function requirements(role)
  local request = {}
  for name, amount in pairs(pod_size(role.pod, role.init, role.beside)) do
    request[name] = amount > 0 and format_amount(amount) or nil
  end
  -- For the node claim, and the priority class where Karmada's gate asks for it.
  local found = kube.accuratePodRequirements({spec = role.pod}) or {}
  found.resourceRequest = next(request) and request or nil
  return found
end

function GetComponents(job)
  local components, taken = {}, {}
  for index, role in ipairs(roles(job)) do
    components[index] = {
      name = free_name(role.name, taken),
      replicas = role.replicas,
      replicaRequirements = role.pod and requirements(role),
    }
  end
  return components
end
