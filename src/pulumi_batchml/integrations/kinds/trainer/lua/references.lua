local function referring_pods(job)
  local pods = patched_pods(job)
  pods[#pods + 1] = {containers = {{name = "node", env = dig(job, "spec", "trainer", "env")}}}
  return pods
end
