"""A plan for ROCm, made from a checkout of ROCm/TheRock. `plan.import_therock` is the way in."""
