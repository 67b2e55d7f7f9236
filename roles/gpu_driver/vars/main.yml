---
# NVIDIA's PCI device ids rise with each generation. These are the first of two.
__gpu_driver_turing: 0x1e00
__gpu_driver_blackwell: 0x2900

__gpu_driver_advice: "Use `image: deep-learning`, which comes with a driver"
# Debian's open modules cannot be used: 13's do not compile against its kernel, and 12's are older
# than its libraries. Its proprietary ones serve the same GPUs.
__gpu_driver_open: >-
  {{ gpu_driver_modules == 'open' or (gpu_driver_modules == 'auto' and not __gpu_driver_found.system.startswith('debian')
     and __gpu_driver_found.devices | select('lt', __gpu_driver_turing) | length == 0) }}
__gpu_driver_flavour: "{{ '-open' if __gpu_driver_open else '' }}"

# `for_this_kernel` is used if the archive still has it. Otherwise `with_a_new_kernel` is.
__gpu_driver_debian:
  knows_blackwell: false
  components: contrib non-free non-free-firmware
  packages:
    - nvidia{{ __gpu_driver_flavour }}-kernel-dkms
    - nvidia-smi
    - nvidia-persistenced
    - libcuda1
    - libnvidia-ml1
    - libnvidia-nvvm4
  for_this_kernel: linux-headers-{{ __gpu_driver_found.kernel }}
  with_a_new_kernel:
    - linux-image-cloud-{{ __gpu_driver_found.architecture }}
    - linux-headers-cloud-{{ __gpu_driver_found.architecture }}

# Canonical's modules come built and signed.
__gpu_driver_ubuntu:
  knows_blackwell: true
  components: ""
  packages:
    - nvidia-headless-no-dkms-580-server{{ __gpu_driver_flavour }}
    - nvidia-utils-580-server
  for_this_kernel: linux-modules-nvidia-580-server{{ __gpu_driver_flavour }}-{{ __gpu_driver_found.kernel }}
  with_a_new_kernel:
    - linux-aws
    - linux-modules-nvidia-580-server{{ __gpu_driver_flavour }}-aws

__gpu_driver_systems:
  debian-12: "{{ __gpu_driver_debian }}"
  debian-13: "{{ __gpu_driver_debian }}"
  ubuntu-22.04: "{{ __gpu_driver_ubuntu }}"
  ubuntu-24.04: "{{ __gpu_driver_ubuntu }}"
__gpu_driver_system: "{{ __gpu_driver_systems[__gpu_driver_found.system] }}"

__gpu_driver_held: nvidia|^libcuda|^linux-((image|headers)-)?(aws|cloud-\w+)$
