---
# Settings are in .config/molecule/config.yml.
{}
