---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  tasks:
    - name: Each worker runs a task
      ansible.builtin.command:
        argv:
          - /opt/daskops/node/bin/activated
          - python
          - -c
          - >-
            import distributed as d; c = d.Client(); c.wait_for_workers(2, 60);
            print(*(c.submit(lambda: d.get_worker().name, workers=[w], pure=False).result() for w in ("first", "second")))
      register: result
      changed_when: false
      failed_when: result.stdout != 'first second'
