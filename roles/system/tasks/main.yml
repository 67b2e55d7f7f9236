---
- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Let the login user read the cluster's settings and logs
  ansible.builtin.user:
    name: "{{ system_login_user }}"
    groups: "{{ daskops_user }}"
    append: true
  when:
    - system_login_user != 'root'
    - not (ansible_check_mode and __system_user is changed)

- name: Withdraw the SSH keys that came with the image
  ansible.builtin.include_tasks: inherited_keys.yml
  when: system_inherited_keys
