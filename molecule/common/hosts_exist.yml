---
# With no host to run on, a scenario would pass.
- name: Make sure that the scenario had its hosts
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Compare the inventory with the scenario
      ansible.builtin.assert:
        that: groups.nodes | join(',') == lookup('ansible.builtin.env', 'SCENARIO_HOSTS') | default('head', true)
