---
- name: Find the lists of authorized keys
  ansible.builtin.find:
    paths: [/root, /home]
    patterns: authorized_keys
    hidden: true
    recurse: true
    depth: 3
  register: __system_key_lists

# EC2 puts the key pair's name, which holds the cluster's id, after each key.
- name: Withdraw the keys of other clusters
  ansible.builtin.lineinfile:
    path: "{{ item }}"
    regexp: ' daskops-\S+-(?!{{ system_cluster_id }})[0-9a-f]{12}-[0-9a-f]{8}$'
    state: absent
  loop: "{{ __system_key_lists.files | map(attribute='path') }}"
