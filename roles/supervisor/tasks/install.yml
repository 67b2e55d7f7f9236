---
- name: Install supervisor
  supervisor_package:
    path: "{{ __supervisor_home }}"
    wheel: "{{ supervisor_wheel }}"
    prefix_mode: "{{ __daskops_prefix_mode }}"
    downloads: "{{ __daskops_downloads }}"
