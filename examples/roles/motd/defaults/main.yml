---
motd_contact: nobody yet
