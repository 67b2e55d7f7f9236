---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  tasks:
    - name: It counts down from an hour
      ansible.builtin.slurp:
        src: /run/daskops-watchdog/state.json
      register: result
      failed_when: not 3400 < (result.content | b64decode | from_json).idle_left <= 3600

    - name: It does not run as root
      ansible.builtin.command:
        argv: [pgrep, --count, --uid, daskops, --full, watchdog.py]
      register: result
      changed_when: false
      failed_when: result.stdout != '1'
