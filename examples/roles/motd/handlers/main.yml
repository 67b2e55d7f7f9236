---
- name: Log the change
  ansible.builtin.lineinfile:
    path: /var/log/motd-changes
    line: "{{ ansible_facts.date_time.iso8601 }} {{ motd_contact }}"
    create: true
    mode: "0644"
