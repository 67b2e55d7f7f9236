---
argument_specs:
  main:
    short_description: Erase a machine's identity, logs and secrets before it is imaged. Needs root.
    description: No new SSH login works afterwards.
