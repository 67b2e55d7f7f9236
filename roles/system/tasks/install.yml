---
- name: Create the service user
  ansible.builtin.user:
    name: "{{ daskops_user }}"
    home: "{{ daskops_workdir }}"
    system: true
    shell: /bin/sh
    umask: "027"
  register: __system_user

# A new user takes back, whole, the files that an earlier cluster left in its home.
- name: Give the service user its home
  ansible.builtin.file:
    path: "{{ daskops_workdir }}"
    state: directory
    owner: "{{ daskops_user }}"
    group: "{{ daskops_user }}"
    mode: u+rwX,o-rwx
    recurse: true
    follow: false
  when: "'already exists' in __system_user.stderr | default('')"

- name: Give the service user the prefix
  owned_folder:
    path: "{{ daskops_prefix }}"
    owner: "{{ daskops_user }}"
    mode: "{{ __daskops_prefix_mode }}"
    shallow: [envs/*, node/log, node/run, node/scratch]

- name: Install the boot unit
  managed_files:
    folder: /etc
    mode: "0644"
    files: "{{ __system_unit_files | combine(__system_needrestart_files if system_needrestart else {}) }}"
  when: system_systemd
