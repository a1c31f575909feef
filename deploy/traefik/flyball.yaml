# Traefik in front of an application, asking flyball about each request.
# This is dynamic configuration: traefik --entrypoints.web.address=:8080 --providers.file.filename=flyball.yaml

http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [flyball]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000  # the application

  middlewares:
    flyball:
      chain:
        middlewares: [flyball-add-token, flyball-ask, flyball-drop-token]

    flyball-add-token:
      headers:
        customRequestHeaders:
          X-Flyball-Token: ""  # the policy's api.token, if it has one

    flyball-ask:
      forwardAuth:
        address: http://127.0.0.1:8082/v1/auth/traefik  # the policy's api.listen
        trustForwardHeader: false
        maxResponseBodySize: 65536
        # These reach the application: Traefik cannot add them to an allowed response.
        authResponseHeaders: [X-Flyball-Client, X-Flyball-Plan, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset]

    flyball-drop-token:
      headers:
        customRequestHeaders:
          X-Flyball-Token: ""  # stays empty, which removes it
