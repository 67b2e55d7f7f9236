---
argument_specs:
  main:
    short_description: Install supervisor apart from the user's environment, and keep it running.
    options:
      supervisor_wheel:
        type: dict
        required: true
        description: The wheel's version, filename, url and sha256.
      supervisor_boot: &boot
        type: str
        choices: [systemd, cron, none]
        description: What starts it at boot. Only systemd needs root, and the system role's unit.
      supervisor_frozen: &frozen
        type: list
        elements: str
        description: For `restart`, the processes that do not answer.
  restart:
    short_description: Restart processes that do not answer, unless they are computing.
    options:
      supervisor_frozen: *frozen
  remove:
    short_description: Stop supervisor and its programs.
    options:
      supervisor_boot: *boot
