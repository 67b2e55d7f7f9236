---
supervisor_boot: systemd
supervisor_frozen: []
