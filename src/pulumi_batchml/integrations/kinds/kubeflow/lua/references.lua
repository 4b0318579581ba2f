local function referring_pods(job)
  local pods = {}
  for _, role in pairs(dig(job, "spec", ROLES_FIELD) or {}) do
    pods[#pods + 1] = dig(role, "template", "spec")
  end
  return pods
end
