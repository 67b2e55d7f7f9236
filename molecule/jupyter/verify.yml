---
- name: Check the hosts
  ansible.builtin.import_playbook: ../common/hosts_exist.yml

- name: Verify
  hosts: nodes
  gather_facts: false
  become: true
  become_user: daskops
  tasks:
    - name: The token opens the example notebook
      ansible.builtin.uri:
        url: http://127.0.0.1:8888/api/contents/getting-started.ipynb?token=molecule-token
      register: result
      until: result.status == 200
      retries: 30
      delay: 1

    - name: A request without it is refused
      ansible.builtin.uri:
        url: http://127.0.0.1:8888/api/contents
        status_code: 403
