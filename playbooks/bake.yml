---
- name: Install what an image can hold, and erase the builder's identity
  hosts: head
  gather_facts: false
  become: "{{ daskops_become }}"
  tasks:
    - name: Prepare the system
      ansible.builtin.import_role:
        name: system
        tasks_from: install
      when: daskops_become

    - name: Install NVIDIA's driver
      ansible.builtin.include_role:
        name: gpu_driver
      when: daskops_gpu_image

    - name: Install as the service user
      become: "{{ daskops_become }}"
      become_user: "{{ daskops_user }}"
      block:
        - name: Install supervisor
          ansible.builtin.import_role:
            name: supervisor
            tasks_from: install

        - name: Build the environment
          ansible.builtin.import_role:
            name: conda
            tasks_from: install

    - name: Run the user's own roles
      ansible.builtin.include_tasks: tasks/own_roles.yml
      when: daskops_own_roles | length > 0

    - name: Clean up
      ansible.builtin.import_role:
        name: image_cleanup

    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
