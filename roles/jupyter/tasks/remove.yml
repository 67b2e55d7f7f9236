---
- name: Look at the example notebook
  ansible.builtin.stat:
    path: "{{ daskops_workdir }}/{{ __jupyter_example }}"
  register: __jupyter_found

- name: Remove the example notebook
  ansible.builtin.file:
    path: "{{ daskops_workdir }}/{{ __jupyter_example }}"
    state: absent
  when: >-
    __jupyter_found.stat.checksum | default('')
    == lookup('ansible.builtin.file', __jupyter_example, rstrip=false) | hash('sha1')
