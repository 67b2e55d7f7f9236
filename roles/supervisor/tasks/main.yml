---
- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Configure supervisor
  supervisor_daemon:
    node_dir: "{{ daskops_node_dir }}"
    state: "{{ 'configured' if supervisor_boot == 'systemd' else 'started' }}"
    files:
      etc/supervisord.conf: "{{ lookup('ansible.builtin.template', 'supervisord.conf.j2') }}"
      bin/supervisord: "{{ lookup('ansible.builtin.template', 'command.j2', template_vars={'tool': 'supervisord'}) }}"
      bin/supervisorctl: "{{ lookup('ansible.builtin.template', 'command.j2', template_vars={'tool': 'supervisorctl'}) }}"
  register: __supervisor_daemon

- name: Run supervisor under systemd
  running_unit:
    name: daskops
    restart: "{{ __supervisor_daemon.foreign and not ansible_check_mode }}"
  become: true
  become_user: root
  when: supervisor_boot == 'systemd'

- name: Start supervisor at boot, from cron
  ansible.builtin.cron:
    name: "{{ __supervisor_cron_name }}"
    special_time: reboot
    job: "{{ daskops_node_dir }}/bin/supervisord"
  when: supervisor_boot == 'cron'
