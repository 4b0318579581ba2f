-- Karmada moves a job that stays unhealthy. So for one with a standby, healthy means that it
-- need not be moved: a move would run its work again, or send it back and forth.

function InterpretHealth(job)
  local standby = stated(dig(job, "metadata", "labels", STANDBY))
  if not standby then
    return is_healthy(job)
  end
  local annotations = job.metadata.annotations or {}
  return annotations["work.karmada.io/namespace"] == "karmada-es-" .. standby
    or annotations[STARTED] ~= nil
    or annotations[ENDED] ~= nil
    or has_started(job)
    or is_suspended(job)
end
