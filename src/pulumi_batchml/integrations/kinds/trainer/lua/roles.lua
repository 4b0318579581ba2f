-- A TrainJob's pods are in its runtime, which a script cannot read. On the platform's runtimes each
-- of its nodes is one pod of the size that the job states.

local function roles(job)
  local trainer = dig(job, "spec", "trainer") or {}
  local pod = {containers = {{name = "node", resources = trainer.resourcesPerNode}}}
  for _, patched in ipairs(patched_pods(job)) do
    if patched.nodeSelector then
      pod.nodeSelector = overlay(pod.nodeSelector or {}, patched.nodeSelector)
    end
    pod.tolerations = patched.tolerations or pod.tolerations
  end
  local nodes = tonumber(trainer.numNodes) or 1
  local runtime = dig(job, "spec", "runtimeRef", "name") or ""
  if string.sub(runtime, 1, 11) == "batchml-mpi" then -- Its launcher always has a worker.
    nodes = math.max(nodes, 2)
  end
  return {{name = "node", replicas = nodes, pod = pod}}
end
