-- What a scheduler sets aside for a pod, in thousandths of each resource.
-- Karmada's own sum leaves out native sidecars and pod-level resources.

local kube = require("kube")

local function parse_amounts(quantities)
  local amounts = {}
  for name, quantity in pairs(quantities or {}) do
    local units = type(quantity) == "number" and quantity or kube.getResourceQuantity(quantity)
    amounts[name] = math.floor(units * 1000 + 0.5)
  end
  return amounts
end

local function format_amount(amount)
  if amount % (1000 * 2 ^ 20) == 0 then
    return string.format("%.0fMi", amount / 1000 / 2 ^ 20)
  elseif amount % 1000 == 0 then
    return string.format("%.0f", amount / 1000)
  end
  return string.format("%.0fm", amount)
end

local function plus(some, more)
  local sum = overlay({}, some)
  for name, amount in pairs(more) do
    sum[name] = (sum[name] or 0) + amount
  end
  return sum
end

local function raise_to(amounts, floor)
  for name, amount in pairs(floor) do
    amounts[name] = math.max(amounts[name] or 0, amount)
  end
  return amounts
end

local function container_size(container)
  local limits = parse_amounts(dig(container, "resources", "limits"))
  return overlay(limits, parse_amounts(dig(container, "resources", "requests")))
end

-- `init` and `beside` are the containers that an operator adds.
local function pod_size(pod, init, beside)
  local sidecars, peak = {}, {}
  for _, container in each(append(append({}, pod.initContainers), init)) do
    local during = plus(sidecars, container_size(container))
    raise_to(peak, during)
    if container.restartPolicy == "Always" then
      sidecars = during
    end
  end
  local running = sidecars
  for _, container in each(append(append({}, pod.containers), beside)) do
    running = plus(running, container_size(container))
  end
  local size = overlay(parse_amounts(dig(pod, "resources", "limits")), raise_to(peak, running))
  overlay(size, parse_amounts(dig(pod, "resources", "requests")))
  return plus(size, parse_amounts(pod.overhead))
end

local function requesting(requests)
  return {resources = {requests = requests}}
end
