# The config of countersign.service, which reloads it when it changes.
# Every setting is in /usr/share/doc/countersign/config.md.
#
# All users can read this file. Put secrets in /etc/countersign/environment as
# NAME=value lines, refer to them here as "${NAME}", and restart the service.
#
# With no `servers`, the note tools are served. With no `callers`, the tokens
# are in /var/lib/countersign.
state: /var/lib/countersign
listen:
  agents: 127.0.0.1:7411
  console: 127.0.0.1:7412
