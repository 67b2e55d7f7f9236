---
# A node counts as done only when this task reports for it. Ansible's exit code can be 0 when no
# task ran, and its recap is lost when it is killed.
- name: Done
  ansible.builtin.debug:
    msg: Every task ran
