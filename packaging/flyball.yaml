# Name your API as the upstream, then:
#   flyball check /etc/flyball/flyball.yaml
#   systemctl enable --now flyball
# Changes to the rules apply as soon as the file is saved. Keep secrets in /etc/default/flyball.

gateway:
  listen: ":8080"
  upstream: http://127.0.0.1:9000

# The dashboard, /metrics and "flyball keys". Off loopback it needs a token.
admin:
  listen: 127.0.0.1:9090

# Bans and long quotas survive a restart here. To share limits among several machines, use redis: instead.
store:
  file: /var/lib/flyball/flyball.state

rules:
  - name: api
    limit: 100/min
