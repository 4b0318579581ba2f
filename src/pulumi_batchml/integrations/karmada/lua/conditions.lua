-- The conditions of a status.

local function condition(status, name)
  for _, one in each(dig(status, "conditions")) do
    if one.type == name then
      return one
    end
  end
  return nil
end

local function holds(status, name)
  return dig(condition(status, name), "status") == "True"
end
