local function referring_pods(job)
  local claims = {}
  for _, volume in each(dig(job, "spec", "volumes")) do
    claims[#claims + 1] = claim_volume(volume.volumeClaimName)
  end
  local pods = {{volumes = claims}}
  for _, task in each(dig(job, "spec", "tasks")) do
    pods[#pods + 1] = dig(task, "template", "spec")
  end
  return pods
end
