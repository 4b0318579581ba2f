-- Nothing on a member changes this kind's spec.
local function retain() end
