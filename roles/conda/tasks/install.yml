---
# As root, because Ansible cannot hand a file from one plain user to another.
- name: Send the user's own packages
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ daskops_prefix }}/share/{{ item | dirname | basename }}/"
    owner: "{{ daskops_user if daskops_become else omit }}"
    group: "{{ daskops_user if daskops_become else omit }}"
    mode: "0644"
    directory_mode: "0755"
  become: "{{ daskops_become }}"
  become_user: root
  loop: "{{ conda_uploads }}"
  tags: needs_conda_uploads

- name: Build the environment
  conda_build:
    id: "{{ conda_id }}"
    lock: "{{ conda_lock }}"
    head: "{{ conda_head_packages }}"
    indexes: "{{ conda_indexes }}"
    record: "{{ conda_record }}"
    link: "{{ __conda_link | default(omit) }}"
    downloads: "{{ __daskops_downloads }}"
