---
argument_specs:
  main:
    short_description: Leave a working NVIDIA driver alone, or install one, which needs root.
    description: With daskops_gpus at 0, as on a builder, the driver is installed and not tried.
    options:
      gpu_driver_modules:
        type: str
        choices: [auto, open, proprietary]
        description: The kernel modules. With auto, open ones from Turing on, except on Debian.
      gpu_driver_cuda:
        type: str
        description: The CUDA version that the environment was solved for.
      gpu_driver_may_reboot:
        type: bool
        description: Whether the machine may reboot, if a new driver does not load without.
