---
- name: Set up Dask
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Create the user
      ansible.builtin.user:
        name: dask
        home: /opt/dask
        system: true

    - name: Write the settings
      ansible.builtin.copy:
        src: "{{ files }}/{{ item }}"
        dest: /opt/dask/
        owner: dask
        mode: "0600"
      loop: [environment.yml, dask.yaml, supervisord.conf, ca.pem, cert.pem, key.pem]
      notify: Restart Dask

    - name: Fetch micromamba # noqa: command-instead-of-shell
      ansible.builtin.shell:
        cmd: "{{ fetch }}"
        creates: /opt/dask/bin/micromamba

    - name: Create the environment # noqa: command-instead-of-shell
      ansible.builtin.shell:
        cmd: "{{ create }}"
        creates: /opt/dask/env/bin/supervisord

    - name: Write the unit
      ansible.builtin.copy:
        src: "{{ files }}/dask.service"
        dest: /etc/systemd/system/
        mode: "0644"
      notify: Restart Dask

    - name: Restart what has changed
      ansible.builtin.meta: flush_handlers

    - name: Run Dask
      ansible.builtin.systemd_service:
        name: dask
        state: started
        enabled: true
  handlers:
    - name: Restart Dask
      ansible.builtin.systemd_service:
        name: dask
        state: restarted
        daemon_reload: true
