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
  tags: needs_system_inherited_keys

- name: Run the spec's bootstrap commands
  ansible.builtin.command:
    argv: [sh, -c, 'sh -ec "$1" && mkdir -p "${2%/*}" && touch "$2"', sh, "{{ item }}", "{{ __system_done }}"]
    expand_argument_vars: false
    creates: "{{ __system_done }}"
  vars:
    __system_done: /etc/daskops/bootstrap/{{ daskops_instance_id }}-{{ item | hash('sha256') }}
  loop: "{{ system_commands }}"
  tags: needs_system_commands
