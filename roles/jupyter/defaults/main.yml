---
jupyter_enabled: true
jupyter_port: 8888
