"""The steps from a spec to a report: plan, launch, reach, converge, verify."""
