---
# The watchdog starts again by itself when one of its files changes.
- name: Install the watchdog
  managed_files:
    folder: /etc
    mode: "0644"
    files:
      daskops/watchdog/watchdog.py: "{{ lookup('ansible.builtin.file', 'watchdog.py', rstrip=false) }}"
      daskops/watchdog/watchdog_link.py: "{{ lookup('ansible.builtin.file', 'watchdog_link.py', rstrip=false) }}"
      daskops/watchdog/watchdog_spot.py: "{{ lookup('ansible.builtin.file', 'watchdog_spot.py', rstrip=false) }}"
      daskops/watchdog/watchdog_usage.py: "{{ lookup('ansible.builtin.file', 'watchdog_usage.py', rstrip=false) }}"
      daskops/watchdog/watchdog_work.py: "{{ lookup('ansible.builtin.file', 'watchdog_work.py', rstrip=false) }}"
      daskops/watchdog/retire.py: "{{ watchdog_retire_script if watchdog_spot else '' }}"
      daskops/watchdog/max-lifetime: "{{ watchdog_max_lifetime | string }}\n"
      daskops/watchdog/settings.json: "{{ __watchdog_settings | to_nice_json }}\n"
      systemd/system/daskops-watchdog.service: "{{ lookup('ansible.builtin.template', 'daskops-watchdog.service.j2') }}"

- name: Run the watchdog
  running_unit:
    name: daskops-watchdog
