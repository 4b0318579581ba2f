function InterpretHealth(job)
  return is_healthy(job)
end
