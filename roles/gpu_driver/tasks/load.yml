---
# nvidia-smi loads the module by itself, if one was built for this kernel and nouveau is not loaded.
- name: Try the new driver
  gpu_facts:
  register: __gpu_driver_tried

- name: Reboot into it
  ansible.builtin.reboot:
    reboot_timeout: 900
  when: __gpu_driver_tried.problem != '' and gpu_driver_may_reboot

- name: Look at it again
  gpu_facts:
  register: __gpu_driver_after

- name: Start keeping the GPUs initialised
  ansible.builtin.systemd_service:
    name: nvidia-persistenced
    state: started
  when: __gpu_driver_after.problem == ''
