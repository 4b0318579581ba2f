-- An application says most things by a field or by a Spark property, and the field wins.

local function property(job, key)
  return dig(job, "spec", "sparkConf", key)
end

local function setting(job, section, field, key)
  local own = dig(job, "spec", section, field)
  if own == nil then
    return property(job, key)
  end
  return own
end

-- By what follows the prefix.
local function properties(job, prefix)
  local found = {}
  for key, value in pairs(dig(job, "spec", "sparkConf") or {}) do
    if string.sub(key, 1, #prefix) == prefix then
      found[string.sub(key, #prefix + 1)] = value
    end
  end
  return found
end

local function is_true(value)
  return string.lower(tostring(value)) == "true"
end
