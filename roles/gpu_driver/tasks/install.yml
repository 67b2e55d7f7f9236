---
- name: Check that it can be done
  ansible.builtin.import_tasks: preflight.yml

- name: Note that an installation has begun
  managed_files:
    folder: /etc/daskops
    files: {gpu-driver-unfinished: ""}

- name: Install and load it
  when: not ansible_check_mode
  block:
    - name: Install the packages
      ansible.builtin.import_tasks: packages.yml

    - name: Load the driver
      ansible.builtin.include_tasks: load.yml
      when: daskops_gpus > 0

    - name: Note that it has ended
      ansible.builtin.file:
        path: /etc/daskops/gpu-driver-unfinished
        state: absent
