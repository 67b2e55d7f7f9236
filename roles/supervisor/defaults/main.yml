---
supervisor_boot: systemd
