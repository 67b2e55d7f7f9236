---
- name: Remove the boot unit
  ansible.builtin.file:
    path: /etc/{{ item }}
    state: absent
  loop: [systemd/system/daskops.service, daskops, needrestart/conf.d/daskops.conf]

- name: Remove the prefix
  ansible.builtin.file:
    path: "{{ daskops_prefix }}"
    state: absent

- name: Look for the user's own files
  ansible.builtin.find:
    paths: "{{ daskops_workdir }}"
    file_type: any
  register: __system_own_files

# Left with the service user's number, they would pass to the next account that gets it.
- name: Hand those files to the login user
  ansible.builtin.file:
    path: "{{ daskops_workdir }}"
    owner: "{{ system_login_user }}"
    group: root
    recurse: true
    follow: false
  when: __system_own_files.matched > 0

- name: Remove the service user
  ansible.builtin.user:
    name: "{{ daskops_user }}"
    state: absent
    force: true
    remove: "{{ __system_own_files.matched == 0 }}"

- name: Remove its group
  ansible.builtin.group:
    name: "{{ daskops_user }}"
    state: absent
