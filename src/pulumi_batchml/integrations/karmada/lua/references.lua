-- What a job names outside its pod templates, put as volumes so that Karmada can list it.

local function config_map_volume(name)
  return stated(name) and {configMap = {name = name}}
end

local function secret_volume(name)
  return stated(name) and {secret = {secretName = name}}
end

local function claim_volume(name)
  return stated(name) and {persistentVolumeClaim = {claimName = name}}
end
