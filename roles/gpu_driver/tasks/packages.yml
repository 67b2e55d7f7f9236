---
- name: Find Debian's own package sources
  ansible.builtin.find:
    paths: [/etc/apt, /etc/apt/sources.list.d]
    patterns: [sources.list, debian.sources]
  register: __gpu_driver_sources

# In place, so that the image's own mirror and keys are used.
- name: Add the archive's non-free parts
  ansible.builtin.replace:
    path: "{{ item }}"
    regexp: '^((?:deb .*|Components:) main)\b.*$'
    replace: '\1 {{ __gpu_driver_system.components }}'
  loop: "{{ __gpu_driver_sources.files | map(attribute='path') }}"
  when: __gpu_driver_system.components != ''

# At first boot, unattended upgrades can hold apt's lock for minutes.
- name: Read the package lists
  ansible.builtin.apt:
    update_cache: true
    update_cache_retries: 10
    lock_timeout: 600
  changed_when: false

- name: Look for the running kernel's package
  ansible.builtin.command:
    argv: [apt-cache, show, "{{ __gpu_driver_system.for_this_kernel }}"]
  register: __gpu_driver_offered
  changed_when: false
  failed_when: false

- name: Install the driver's packages
  ansible.builtin.apt:
    name: >-
      {{ ([__gpu_driver_system.for_this_kernel] if __gpu_driver_offered.rc == 0
          else __gpu_driver_system.with_a_new_kernel) + __gpu_driver_system.packages }}
    install_recommends: false
    lock_timeout: 600
  register: __gpu_driver_apt
  until: __gpu_driver_apt is succeeded
  retries: 2
  delay: 10

- name: List the installed packages
  ansible.builtin.package_facts:
    manager: apt

# An upgrade of the libraries under a loaded module, or of the kernel alone, breaks the driver.
- name: Hold the driver and the kernel
  ansible.builtin.command:
    argv: "{{ ['apt-mark', 'hold'] + ansible_facts.packages | select('search', __gpu_driver_held) | list }}"
  register: __gpu_driver_hold
  changed_when: __gpu_driver_hold.stdout_lines | reject('search', 'already') | length > 0

- name: Keep idle GPUs initialised
  ansible.builtin.systemd_service:
    name: nvidia-persistenced
    enabled: true
