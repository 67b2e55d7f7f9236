---
- name: Erase keys, first-boot state, logs and secrets
  erased_files:
    removed: "{{ __image_cleanup_erased }}"
    emptied: "{{ __image_cleanup_emptied }}"
