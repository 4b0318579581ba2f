-- Whatever retain() leaves alone is the control plane's to decide, as suspension is.

function Retain(desired, observed)
  retain(desired, observed)
  return desired
end
