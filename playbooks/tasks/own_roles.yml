---
- name: Gather facts
  ansible.builtin.setup:

# A role's variables must be spelt out where it is included, so daskops writes each inclusion.
- name: Include each role
  ansible.builtin.include_tasks: "{{ __own_role.inclusion }}"
  loop: "{{ daskops_own_roles }}"
  loop_control:
    loop_var: __own_role
    label: "{{ __own_role.path }}"

- name: Run their handlers
  ansible.builtin.meta: flush_handlers
