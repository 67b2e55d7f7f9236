---
- name: Require a driver that answers
  ansible.builtin.assert:
    that: __gpu_driver_now.problem == ''
    fail_msg: >-
      {{ __gpu_driver_now.problem | regex_replace('[. ]*$', '') }}.
      {{ 'The machine has no NVIDIA GPU' if __gpu_driver_now.devices | length == 0
         else 'A reboot may mend it: `daskops repair` moves its data first' if gpu_driver_may_reboot
         else 'A reboot may mend it' }}

- name: Require every GPU
  ansible.builtin.assert:
    that: __gpu_driver_now.gpus >= daskops_gpus
    fail_msg: "a GPU is missing: the driver sees {{ __gpu_driver_now.gpus }} of {{ daskops_gpus }}"

- name: Require a driver that runs the environment's CUDA
  ansible.builtin.assert:
    that: __gpu_driver_now.cuda == '' or __gpu_driver_now.cuda | float | int >= gpu_driver_cuda | float | int
    fail_msg: >-
      the driver runs CUDA {{ __gpu_driver_now.cuda }}, and the environment is for {{ gpu_driver_cuda }}.
      Set `gpu: {cuda: {{ __gpu_driver_now.cuda }}}` and run `daskops up`
