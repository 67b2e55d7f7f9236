---
dependencies:
  - role: daskops
