---
gpu_driver_modules: auto
gpu_driver_cuda: ""
gpu_driver_may_reboot: false
