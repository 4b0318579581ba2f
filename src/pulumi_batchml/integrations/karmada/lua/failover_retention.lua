-- Suspending or editing a job can wipe every trace of its start from its status. Those updates
-- pass through here first, and Karmada keeps an annotation that only the member's copy has.

function Retain(desired, observed)
  retain(desired, observed)
  if dig(desired, "metadata", "labels", STANDBY) and has_started(observed) then
    desired.metadata.annotations = overlay(desired.metadata.annotations or {}, {[STARTED] = "true"})
  end
  return desired
end
