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

        # Or every node of every cluster would do it, as its services and its tasks start.
        - name: Compile the Python files
          ansible.builtin.command:
            argv: ["{{ item.python }}", -Im, compileall, -qq, -j0, -x, /site-packages/.*/tests/, "{{ item.folder }}"]
            expand_argument_vars: false
          loop:
            - {python: "{{ daskops_python }}", folder: "{{ __supervisor_home }}"}
            - {python: "{{ __environment }}/bin/python", folder: "{{ __environment }}/lib"}
          vars:
            __environment: "{{ daskops_prefix }}/envs/{{ conda_id }}"
          register: __compiled
          changed_when: true
          failed_when: __compiled.rc not in [0, 1]  # some packages hold files that are not valid Python

    - name: Run the user's own roles
      ansible.builtin.include_tasks: tasks/own_roles.yml
      when: daskops_own_roles | length > 0

    - name: Clean up
      ansible.builtin.import_role:
        name: image_cleanup

    - name: Close
      ansible.builtin.import_tasks: tasks/done.yml
