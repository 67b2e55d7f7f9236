---
- name: Look for the boot unit
  ansible.builtin.stat:
    path: /etc/systemd/system/daskops.service
    get_checksum: false
  register: __supervisor_unit

- name: Stop supervisor under systemd
  ansible.builtin.systemd_service:
    name: daskops
    state: stopped
    enabled: false
  when: supervisor_boot == 'systemd' and __supervisor_unit.stat.exists

- name: Stop the supervisor daemon
  supervisor_daemon:
    node_dir: "{{ daskops_node_dir }}"
    state: stopped

- name: Remove it from cron
  ansible.builtin.cron:
    name: "{{ __supervisor_cron_name }}"
    user: "{{ daskops_user if daskops_become else omit }}"
    state: absent
  when: supervisor_boot == 'cron'
