---
- name: Look at the GPUs and their driver
  gpu_facts:
  register: __gpu_driver_found

# A driver that someone else installed is never replaced, even when it fails.
- name: Install the driver
  ansible.builtin.include_tasks: install.yml
  when:
    - __gpu_driver_found.problem != ''
    - not __gpu_driver_found.installed or __gpu_driver_found.unfinished

- name: Check the driver
  ansible.builtin.include_tasks: check.yml
  vars:
    __gpu_driver_now: "{{ __gpu_driver_after | default(__gpu_driver_found) }}"
  when:
    - daskops_gpus > 0
    - __gpu_driver_found.installed or not ansible_check_mode
