---
- name: Require a GPU
  ansible.builtin.assert:
    that: daskops_gpus == 0 or __gpu_driver_found.devices | length > 0
    fail_msg: "{{ __gpu_driver_found.problem }}, and the machine has no NVIDIA GPU"

- name: Require root and a known system
  ansible.builtin.assert:
    that: daskops_become and __gpu_driver_found.system in __gpu_driver_systems.keys()
    fail_msg: >-
      {{ __gpu_driver_found.problem }}, and daskops cannot install one
      {{ 'on ' ~ __gpu_driver_found.system if daskops_become else 'without root' }}. {{ __gpu_driver_advice }}

- name: Refuse an NVSwitch machine
  ansible.builtin.assert:
    that: not __gpu_driver_found.nvswitch
    fail_msg: its GPUs are joined by NVSwitch, which needs more than the driver. {{ __gpu_driver_advice }}

- name: Refuse a GPU that is newer than the driver
  ansible.builtin.assert:
    that: __gpu_driver_system.knows_blackwell or __gpu_driver_found.devices | select('ge', __gpu_driver_blackwell) | length == 0
    fail_msg: its GPU is too new for the driver of {{ __gpu_driver_found.system }}. {{ __gpu_driver_advice }}
