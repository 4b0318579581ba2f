-- The memory that Spark asks for a pod, in MiB.

local LEAST_OVERHEAD = 384
local POWERS = {b = 0, k = 1, m = 2, g = 3, t = 4, p = 5}

local function mebibytes(size, bare_unit)
  if size == nil then
    return nil
  end
  local digits, unit = string.match(string.lower(tostring(size)), "^%s*(%d+)%s*(%a?)i?b?%s*$")
  local power = POWERS[stated(unit) or bare_unit or "m"]
  if not (digits and power) then
    error(tostring(size) .. " is not a size that Spark reads; write it like 512m or 8g")
  end
  return math.floor(tonumber(digits) * 1024 ^ power / 2 ^ 20)
end

local function overhead_factor(job, role)
  local language = dig(job, "spec", "type")
  return tonumber(property(job, "spark." .. role .. ".memoryOverheadFactor"))
    or tonumber(dig(job, "spec", "memoryOverheadFactor"))
    or tonumber(property(job, "spark.kubernetes.memoryOverheadFactor"))
    or ((language == "Python" or language == "R") and 0.4 or 0.1)
end

local function pod_memory(job, role)
  local prefix = "spark." .. role .. "."
  local heap = stated(mebibytes(setting(job, role, "memory", prefix .. "memory"))) or 1024
  local least = stated(mebibytes(property(job, prefix .. "minMemoryOverhead"))) or LEAST_OVERHEAD
  -- Spark drops the fraction of a MiB. Karmada's own interpreter keeps it, and so does this one.
  local overhead = mebibytes(setting(job, role, "memoryOverhead", prefix .. "memoryOverhead"))
    or math.max(heap * overhead_factor(job, role), least)
  local memory = heap + overhead
  if role == "executor" and dig(job, "spec", "type") == "Python" then
    memory = memory + (mebibytes(property(job, "spark.executor.pyspark.memory")) or 0)
  end
  if role == "executor" and is_true(property(job, "spark.memory.offHeap.enabled")) then
    memory = memory + (mebibytes(property(job, "spark.memory.offHeap.size"), "b") or 0)
  end
  return memory
end
