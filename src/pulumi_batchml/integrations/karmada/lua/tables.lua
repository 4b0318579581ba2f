-- Reading objects that no schema has checked or defaulted.

local function dig(value, ...)
  for _, key in ipairs({...}) do
    if type(value) ~= "table" then
      return nil
    end
    value = value[key]
  end
  return value
end

local function each(list)
  return ipairs(list or {})
end

-- Karmada hands maps over in random order.
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map or {}) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

local function append(list, more)
  for _, item in each(more) do
    list[#list + 1] = item
  end
  return list
end

local function overlay(map, more)
  for key, value in pairs(more or {}) do
    map[key] = value
  end
  return map
end

-- Go reads "" and 0 as it does a missing field.
local function stated(value)
  if value ~= "" and value ~= 0 then
    return value
  end
  return nil
end

local function clamp(count, fewest, most)
  return math.min(math.max(count, tonumber(fewest) or 0), tonumber(most) or math.huge)
end
