---
- name: Install what an image can hold, and erase the builder's identity
  hosts: head
  gather_facts: false
  become: "{{ daskops_become }}"
  become_user: "{{ daskops_user }}"
  tasks:
    - name: Prepare the system
      ansible.builtin.import_role:
        name: system
        tasks_from: install
      become: true
      become_user: root
      when: daskops_become

    - name: Install NVIDIA's driver
      ansible.builtin.include_role:
        name: gpu_driver
        apply:
          become: true
          become_user: root
      when: daskops_gpu_image

    - name: Install supervisor
      ansible.builtin.import_role:
        name: supervisor
        tasks_from: install

    - name: Build the environment
      ansible.builtin.import_role:
        name: conda
        tasks_from: install

    - name: Clean up
      ansible.builtin.import_role:
        name: image_cleanup
      become: true
      become_user: root

    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
