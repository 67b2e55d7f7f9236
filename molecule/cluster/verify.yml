---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  tasks:
    - name: Variables arrive as typed
      ansible.builtin.command:
        argv:
          - /opt/daskops/node/bin/activated
          - printenv
          - GREETING
      register: result
      changed_when: false
      failed_when: result.stdout != "it's 100% $HOME"

    - name: The certificate is signed by the authority
      ansible.builtin.command:
        argv:
          - openssl
          - verify
          - -CAfile=/opt/daskops/node/etc/ca.pem
          - /opt/daskops/node/etc/cert.pem
      register: result
      changed_when: false
      failed_when: result.rc != 0
